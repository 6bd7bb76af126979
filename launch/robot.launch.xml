<launch>
  <!-- For a robot with a SimpleDriver. The file that includes this one declares the argument bundle,
       and sets robot and checked_file: see docs/new_robot.md. -->
  <arg name="address" default="twin" description="Where the real robot is, as its driver reads it. With twin, one is started."/>
  <arg name="dry_run" default="false" description="Read the sensors and run the policy, but send nothing."/>
  <arg name="provider" default="cpu" description="Where the policy runs: cpu, cuda or tensorrt."/>
  <arg name="record" default="" description="A new MCAP file for what the policy saw and gave."/>
  <arg name="record_driver" default="" description="A new MCAP file for all that the driver read and was sent."/>
  <arg name="parameters" default="$(dirname)/parameters.yaml" description="A file of further parameters, such as limits."/>
  <arg name="twin" default="" description="Keys for the twin, such as seed=3."/>
  <arg name="twin_port" default="19850" description="The UDP port of a twin."/>
  <arg name="network" default="$(env REALWARD_NETWORK host)" description="Who can reach the nodes: host, an interface such as wlan0, or any."/>
  <arg name="peers" default="$(env REALWARD_PEERS '')" description="Other hosts that can reach them: addresses or names, with commas between."/>
  <arg name="estop_timeout" default="" description="Seconds of silence on the topic estop after which it comes down. By default, no heartbeat is needed."/>

  <!-- Tests for twin without running the argument as Python, in a way that Humble also reads.
       Each starts false, since values outlive an earlier include. -->
  <let name="address_is_twin" value="false"/>
  <let name="address_is_$(var address)" value="true"/>
  <let name="usual_namespace" value="/"/>
  <let name="usual_namespace" value="/twin" if="$(var address_is_twin)"/>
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

  <let name="idle twin twin_port" value="this launch drives a real robot, and starts no twin" unless="$(var address_is_twin)"/>
  <include file="$(dirname)/check_arguments.launch.py"/>
  <set_env name="REALWARD_NETWORK" value="$(var network)"/>
  <set_env name="REALWARD_PEERS" value="$(var peers)"/>
  <!-- Time to stop after Ctrl-C, before launch sends harder signals. -->
  <let name="sigterm_timeout" value="20"/>

  <executable name="twin" output="screen" if="$(var address_is_twin)"
    cmd="realward twin robot=$(var robot) policy=$(var bundle) port=$(var twin_port) keys=$(var twin)"/>

  <node pkg="realward_ros" exec="driver_node" name="driver_node" namespace="$(var namespace)" output="screen">
    <param from="$(var parameters)"/>
    <param name="parameters_file" value="$(var parameters)" type="str"/>
    <param name="robot" value="$(var robot)" type="str"/>
    <param name="bundle" value="$(var bundle)" type="str"/>
    <param name="address" value="$(var address)" type="str"/>
    <param name="twin_port" value="$(var twin_port)" type="int"/>
    <param name="dry_run" value="$(var dry_run)" type="bool"/>
    <param name="record" value="$(var record_driver)" type="str"/>
    <param name="urdf" value="$(var urdf)" type="str"/>
    <param name="launch.estop_timeout" value="$(var estop_timeout)" type="str"/>
  </node>

  <node pkg="realward_ros" exec="policy_node" name="policy_node" namespace="$(var namespace)" output="screen">
    <param from="$(var parameters)"/>
    <param name="parameters_file" value="$(var parameters)" type="str"/>
    <param name="bundle" value="$(var bundle)" type="str"/>
    <param name="provider" value="$(var provider)" type="str"/>
    <param name="record" value="$(var record)" type="str"/>
    <param name="urdf" value="$(var urdf)" type="str"/>
  </node>

  <node pkg="realward_ros" exec="tf_node" name="tf_node" namespace="$(var namespace)" output="screen" unless="$(var tf_is_none)">
    <param name="bundle" value="$(var bundle)" type="str"/>
    <param name="tf" value="$(var tf)" type="str"/>
    <param name="urdf" value="$(var urdf)" type="str"/>
    <param name="frame_prefix" value="$(var frame_prefix)" type="str"/>
  </node>
</launch>
