<launch>
  <arg name="bundle" description="The folder of an exported Go2 policy."/>
  <arg name="interface" default="lo" description="The real robot's network interface, such as eth0. With lo, a twin is started."/>
  <arg name="dry_run" default="false" description="Read the sensors and run the policy, but send nothing."/>
  <arg name="provider" default="cpu" description="Where the policy runs: cpu, cuda or tensorrt."/>
  <arg name="record" default="" description="A new MCAP file for what the policy saw and gave."/>
  <arg name="record_driver" default="" description="A new MCAP file for all that the driver read and was sent."/>
  <arg name="parameters" default="$(dirname)/parameters.yaml" description="A file of further parameters, such as limits."/>
  <arg name="namespace" default="/" description="Of the nodes, topics and services."/>
  <arg name="twin" default="" description="Keys for the twin, such as twin.course=steps."/>
  <arg name="twin_domain" default="1" description="The DDS domain between the driver and a twin."/>
  <!-- Time to lie down after Ctrl-C, before launch sends harder signals. -->
  <let name="sigterm_timeout" value="20"/>

  <!-- Tests for lo without running the argument as Python, in a way that Humble also reads. -->
  <let name="interface_is_$(var interface)" value="true"/>
  <executable name="twin" output="screen" if="$(var interface_is_lo false)"
    cmd="realward twin robot=go2 domain=$(var twin_domain) namespace=$(var namespace) keys=$(var twin)"/>

  <node pkg="realward_ros" exec="driver_node" name="driver_node" namespace="$(var namespace)" output="screen">
    <param from="$(var parameters)"/>
    <param name="parameters_file" value="$(var parameters)" type="str"/>
    <param name="robot" value="go2"/>
    <param name="bundle" value="$(var bundle)" type="str"/>
    <param name="interface" value="$(var interface)" type="str"/>
    <param name="twin_domain" value="$(var twin_domain)" type="int"/>
    <param name="dry_run" value="$(var dry_run)" type="bool"/>
    <param name="record" value="$(var record_driver)" type="str"/>
  </node>

  <node pkg="realward_ros" exec="policy_node" name="policy_node" namespace="$(var namespace)" output="screen">
    <param from="$(var parameters)"/>
    <param name="parameters_file" value="$(var parameters)" type="str"/>
    <param name="bundle" value="$(var bundle)" type="str"/>
    <param name="provider" value="$(var provider)" type="str"/>
    <param name="record" value="$(var record)" type="str"/>
  </node>
</launch>
