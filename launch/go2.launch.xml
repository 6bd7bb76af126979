<launch>
  <arg name="bundle" description="The folder of an exported Go2 policy."/>
  <arg name="interface" default="lo" description="The real robot's network interface, such as eth0. With lo, a twin is started."/>
  <arg name="dry_run" default="false" description="Read the sensors and run the policy, but send nothing."/>
  <arg name="provider" default="cpu" description="Where the policy runs: cpu, cuda or tensorrt."/>
  <arg name="record" default="" description="A new MCAP file for what the policy saw and gave."/>
  <arg name="record_driver" default="" description="A new MCAP file for all that the driver read and was sent."/>
  <arg name="parameters" default="$(dirname)/parameters.yaml" description="A file of further parameters, such as limits."/>
  <arg name="twin" default="" description="Keys for the twin, such as twin.course=steps."/>
  <arg name="twin_domain" default="1" description="The DDS domain between the driver and a twin."/>
  <arg name="network" default="$(env REALWARD_NETWORK host)" description="Who can reach the nodes: host, an interface such as wlan0, or any."/>
  <arg name="peers" default="$(env REALWARD_PEERS '')" description="Other hosts that can reach them: addresses or names, with commas between."/>
  <arg name="estop_timeout" default="" description="Seconds of silence on the topic estop after which it comes down. By default, no heartbeat is needed."/>
  <arg name="max_speed" default="" description="The cap on cmd_vel and the sticks, in m/s. By default, that of training."/>
  <arg name="max_tilt" default="" description="In rad; by default 1."/>
  <arg name="max_stall" default="" description="Seconds without a reading or a command that it rides out; by default 0.17."/>
  <arg name="require_remote" default="true" description="With false, it arms and walks while the remote is off."/>

  <!-- Tests for lo without running the argument as Python, in a way that Humble also reads.
       Each starts false, since values outlive an earlier include. -->
  <let name="interface_is_lo" value="false"/>
  <let name="interface_is_$(var interface)" value="true"/>
  <let name="usual_namespace" value="/"/>
  <let name="usual_namespace" value="/twin" if="$(var interface_is_lo)"/>
  <arg name="namespace" default="$(var usual_namespace)" description="Of the nodes, topics and services: /twin with a twin, and otherwise /."/>
  <arg name="tf" default="all" description="The transforms to publish: all, body (none above base_link), or none, which starts no tf_node.">
    <choice value="all"/>
    <choice value="body"/>
    <choice value="none"/>
  </arg>
  <arg name="urdf" default="" description="A URDF file to show in place of the built-in description."/>
  <arg name="frame_prefix" default="" description="With a name such as robot1, the frames start with it, and go on the shared /tf."/>
  <let name="tf_is_none" value="false"/>
  <let name="tf_is_$(var tf)" value="true"/>
  <let name="idle frame_prefix" value="no transforms are published" if="$(var tf_is_none)"/>

  <let name="checked_file" value="go2.launch.xml"/>
  <let name="idle twin twin_domain" value="this launch drives a real robot, and starts no twin" unless="$(var interface_is_lo)"/>
  <include file="$(dirname)/check_arguments.launch.py"/>
  <set_env name="REALWARD_NETWORK" value="$(var network)"/>
  <set_env name="REALWARD_PEERS" value="$(var peers)"/>
  <!-- Time to lie down after Ctrl-C, before launch sends harder signals. -->
  <let name="sigterm_timeout" value="20"/>

  <executable name="twin" output="screen" if="$(var interface_is_lo)"
    cmd="realward twin robot=go2 domain=$(var twin_domain) namespace=$(var namespace) keys=$(var twin)"/>

  <node pkg="realward_ros" exec="driver_node" name="driver_node" namespace="$(var namespace)" output="screen">
    <param from="$(var parameters)"/>
    <param name="parameters_file" value="$(var parameters)" type="str"/>
    <param name="robot" value="go2"/>
    <param name="bundle" value="$(var bundle)" type="str"/>
    <param name="interface" value="$(var interface)" type="str"/>
    <param name="twin_domain" value="$(var twin_domain)" type="int"/>
    <param name="require_remote" value="$(var require_remote)" type="bool"/>
    <param name="dry_run" value="$(var dry_run)" type="bool"/>
    <param name="record" value="$(var record_driver)" type="str"/>
    <param name="urdf" value="$(var urdf)" type="str"/>
    <param name="launch.estop_timeout" value="$(var estop_timeout)" type="str"/>
    <param name="launch.max_tilt" value="$(var max_tilt)" type="str"/>
    <param name="launch.max_stall" value="$(var max_stall)" type="str"/>
  </node>

  <node pkg="realward_ros" exec="policy_node" name="policy_node" namespace="$(var namespace)" output="screen">
    <param from="$(var parameters)"/>
    <param name="parameters_file" value="$(var parameters)" type="str"/>
    <param name="bundle" value="$(var bundle)" type="str"/>
    <param name="provider" value="$(var provider)" type="str"/>
    <param name="record" value="$(var record)" type="str"/>
    <param name="urdf" value="$(var urdf)" type="str"/>
    <param name="launch.max_speed" value="$(var max_speed)" type="str"/>
  </node>

  <node pkg="realward_ros" exec="tf_node" name="tf_node" namespace="$(var namespace)" output="screen" unless="$(var tf_is_none)">
    <param name="bundle" value="$(var bundle)" type="str"/>
    <param name="tf" value="$(var tf)" type="str"/>
    <param name="urdf" value="$(var urdf)" type="str"/>
    <param name="frame_prefix" value="$(var frame_prefix)" type="str"/>
  </node>
</launch>
