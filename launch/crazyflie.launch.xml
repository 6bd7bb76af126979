<launch>
  <arg name="bundle" description="The folder of the exported policy whose firmware is on board."/>
  <arg name="uri" default="twin" description="The real Crazyflie's address, such as radio://0/80/2M/E7E7E7E7E7. With twin, one is started."/>
  <arg name="dry_run" default="false" description="Read the sensors, but send nothing."/>
  <arg name="policy" default="true" description="With false, the firmware's stock controller flies."/>
  <arg name="height" default="0.5" description="Of the take-off, in metres."/>
  <arg name="record" default="" description="A new MCAP file for all that the driver read and was sent."/>
  <arg name="parameters" default="$(dirname)/parameters.yaml" description="A file of further parameters, such as limits."/>
  <arg name="twin" default="" description="Keys for the twin, such as twin.payload=0.003."/>
  <arg name="twin_port" default="19850" description="The UDP port of a twin."/>
  <arg name="network" default="$(env REALWARD_NETWORK host)" description="Who can reach the nodes: host, an interface such as wlan0, or any."/>
  <arg name="peers" default="$(env REALWARD_PEERS '')" description="Other hosts that can reach them: addresses or names, with commas between."/>
  <arg name="estop_timeout" default="" description="Seconds of silence on the topic estop after which it comes down. By default, no heartbeat is needed."/>
  <arg name="max_command_speed" default="" description="The cap on cmd_vel, in m/s; by default 0.5."/>
  <arg name="max_speed" default="" description="It lands past this speed, in m/s; by default 4."/>
  <arg name="max_tilt" default="" description="In rad; by default 1.3."/>
  <arg name="fence_radius" default="" description="In metres; by default 3."/>
  <arg name="fence_height" default="" description="In metres above the floor; by default 2.5."/>

  <!-- Tests for twin without running the argument as Python, in a way that Humble also reads.
       Each starts false, since values outlive an earlier include. -->
  <let name="uri_is_twin" value="false"/>
  <let name="uri_is_$(var uri)" value="true"/>
  <let name="usual_namespace" value="/"/>
  <let name="usual_namespace" value="/twin" if="$(var uri_is_twin)"/>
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

  <let name="checked_file" value="crazyflie.launch.xml"/>
  <let name="idle twin twin_port" value="this launch drives a real robot, and starts no twin" unless="$(var uri_is_twin)"/>
  <include file="$(dirname)/check_arguments.launch.py"/>
  <set_env name="REALWARD_NETWORK" value="$(var network)"/>
  <set_env name="REALWARD_PEERS" value="$(var peers)"/>
  <!-- Time to land after Ctrl-C, before launch sends harder signals. -->
  <let name="sigterm_timeout" value="20"/>

  <executable name="twin" output="screen" if="$(var uri_is_twin)"
    cmd="realward twin robot=crazyflie policy=$(var bundle) port=$(var twin_port) keys=$(var twin)"/>

  <!-- The policy runs on board, so there is no policy_node. -->
  <node pkg="realward_ros" exec="driver_node" name="driver_node" namespace="$(var namespace)" output="screen">
    <param from="$(var parameters)"/>
    <param name="parameters_file" value="$(var parameters)" type="str"/>
    <param name="robot" value="crazyflie"/>
    <param name="bundle" value="$(var bundle)" type="str"/>
    <param name="uri" value="$(var uri)" type="str"/>
    <param name="twin_port" value="$(var twin_port)" type="int"/>
    <param name="dry_run" value="$(var dry_run)" type="bool"/>
    <param name="policy" value="$(var policy)" type="bool"/>
    <param name="height" value="$(var height)" type="float"/>
    <param name="record" value="$(var record)" type="str"/>
    <param name="urdf" value="$(var urdf)" type="str"/>
    <param name="launch.estop_timeout" value="$(var estop_timeout)" type="str"/>
    <param name="launch.max_command_speed" value="$(var max_command_speed)" type="str"/>
    <param name="launch.max_speed" value="$(var max_speed)" type="str"/>
    <param name="launch.max_tilt" value="$(var max_tilt)" type="str"/>
    <param name="launch.fence_radius" value="$(var fence_radius)" type="str"/>
    <param name="launch.fence_height" value="$(var fence_height)" type="str"/>
  </node>

  <node pkg="realward_ros" exec="tf_node" name="tf_node" namespace="$(var namespace)" output="screen" unless="$(var tf_is_none)">
    <param name="bundle" value="$(var bundle)" type="str"/>
    <param name="tf" value="$(var tf)" type="str"/>
    <param name="urdf" value="$(var urdf)" type="str"/>
    <param name="frame_prefix" value="$(var frame_prefix)" type="str"/>
  </node>
</launch>
