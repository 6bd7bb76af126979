<launch>
  <arg name="bundle" default="" description="The folder of an exported arm policy."/>
  <arg name="checkpoint" default="" description="In place of a bundle: the run folder of a policy that is too large to export."/>
  <arg name="port" default="twin" description="The real arm's serial port, such as /dev/ttyACM0. With twin, one is started."/>
  <arg name="calibration" default="" description="The real arm's LeRobot calibration file."/>
  <arg name="instruction" default="" description="What to do, until another comes on the topic instruction."/>
  <arg name="front_topic" default="image_front" description="sensor_msgs/Image, from the front camera."/>
  <arg name="wrist_topic" default="image_wrist" description="sensor_msgs/Image, from the wrist camera."/>
  <arg name="compressed" default="false" description="Read each camera's TOPIC/compressed instead."/>
  <arg name="inference" default="true" description="With false, start inference_node yourself, such as on another host."/>
  <arg name="encoder" default="" description="A folder with the sentence encoder. Without one, it is downloaded once."/>
  <arg name="provider" default="cpu" description="Where a bundle runs: cpu, cuda or tensorrt."/>
  <arg name="device" default="cpu" description="Where a checkpoint runs, such as cuda."/>
  <arg name="added_latency" default="0.0" description="Seconds to add to each inference, to try out a slower computer."/>
  <arg name="dry_run" default="false" description="Read the sensors and run the policy, but send nothing."/>
  <arg name="record" default="" description="A new MCAP file for what the policy saw and gave."/>
  <arg name="record_driver" default="" description="A new MCAP file for what the driver read."/>
  <arg name="parameters" default="$(dirname)/parameters.yaml" description="A file of further parameters, such as limits."/>
  <arg name="twin" default="" description="Keys for the twin, such as seed=3."/>
  <arg name="twin_port" default="" description="Where a twin makes its port. The default is in the temporary folder."/>
  <arg name="network" default="$(env REALWARD_NETWORK host)" description="Who can reach the nodes: host, an interface such as wlan0, or any."/>
  <arg name="peers" default="$(env REALWARD_PEERS '')" description="Other hosts that can reach them: addresses or names, with commas between."/>
  <arg name="estop_timeout" default="" description="Seconds of silence on the topic estop after which it comes down. By default, no heartbeat is needed."/>
  <arg name="max_speed" default="" description="Of a joint, in rad/s; by default 3."/>
  <arg name="max_tracking_error" default="" description="How far a joint may lag its goal, in rad; by default 0.25."/>
  <arg name="max_temperature" default="" description="Of a servo, in degrees Celsius; by default 65."/>

  <!-- Tests for twin without running the argument as Python, in a way that Humble also reads.
       Each starts false, since values outlive an earlier include. -->
  <let name="port_is_twin" value="false"/>
  <let name="port_is_$(var port)" value="true"/>
  <let name="usual_namespace" value="/"/>
  <let name="usual_namespace" value="/twin" if="$(var port_is_twin)"/>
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

  <let name="checked_file" value="so101.launch.xml"/>
  <let name="idle twin twin_port" value="this launch drives a real robot, and starts no twin" unless="$(var port_is_twin)"/>
  <let name="idle front_topic wrist_topic compressed" value="this launch starts a twin, whose own topics are fixed" if="$(var port_is_twin)"/>
  <let name="idle instruction front_topic wrist_topic compressed encoder provider device added_latency record" value="inference_node is started elsewhere" unless="$(var inference)"/>
  <include file="$(dirname)/check_arguments.launch.py"/>
  <set_env name="REALWARD_NETWORK" value="$(var network)"/>
  <set_env name="REALWARD_PEERS" value="$(var peers)"/>
  <!-- Time to park after Ctrl-C, before launch sends harder signals. -->
  <let name="sigterm_timeout" value="20"/>

  <executable name="twin" output="screen" if="$(var port_is_twin)"
    cmd="realward twin robot=so101 policy=$(var bundle)$(var checkpoint) serial_port=$(var twin_port) namespace=$(var namespace) keys=$(var twin)"/>

  <node pkg="realward_ros" exec="driver_node" name="driver_node" namespace="$(var namespace)" output="screen">
    <param from="$(var parameters)"/>
    <param name="parameters_file" value="$(var parameters)" type="str"/>
    <param name="robot" value="so101"/>
    <param name="bundle" value="$(var bundle)" type="str"/>
    <param name="checkpoint" value="$(var checkpoint)" type="str"/>
    <param name="port" value="$(var port)" type="str"/>
    <param name="calibration" value="$(var calibration)" type="str"/>
    <param name="twin_port" value="$(var twin_port)" type="str"/>
    <param name="dry_run" value="$(var dry_run)" type="bool"/>
    <param name="record" value="$(var record_driver)" type="str"/>
    <param name="urdf" value="$(var urdf)" type="str"/>
    <param name="launch.estop_timeout" value="$(var estop_timeout)" type="str"/>
    <param name="launch.max_speed" value="$(var max_speed)" type="str"/>
    <param name="launch.max_tracking_error" value="$(var max_tracking_error)" type="str"/>
    <param name="launch.max_temperature" value="$(var max_temperature)" type="str"/>
  </node>

  <node pkg="realward_ros" exec="inference_node" name="inference_node" namespace="$(var namespace)" output="screen" if="$(var inference)">
    <param from="$(var parameters)"/>
    <param name="parameters_file" value="$(var parameters)" type="str"/>
    <param name="bundle" value="$(var bundle)" type="str"/>
    <param name="checkpoint" value="$(var checkpoint)" type="str"/>
    <param name="instruction" value="$(var instruction)" type="str"/>
    <param name="compressed" value="$(var compressed)" type="bool"/>
    <param name="encoder" value="$(var encoder)" type="str"/>
    <param name="provider" value="$(var provider)" type="str"/>
    <param name="device" value="$(var device)" type="str"/>
    <param name="added_latency" value="$(var added_latency)" type="float"/>
    <param name="record" value="$(var record)" type="str"/>
    <param name="urdf" value="$(var urdf)" type="str"/>
    <remap from="image_front" to="$(var front_topic)"/>
    <remap from="image_wrist" to="$(var wrist_topic)"/>
  </node>

  <node pkg="realward_ros" exec="tf_node" name="tf_node" namespace="$(var namespace)" output="screen" unless="$(var tf_is_none)">
    <param name="bundle" value="$(var bundle)" type="str"/>
    <param name="tf" value="$(var tf)" type="str"/>
    <param name="urdf" value="$(var urdf)" type="str"/>
    <param name="frame_prefix" value="$(var frame_prefix)" type="str"/>
    <param name="robot" value="so101"/>
    <param name="checkpoint" value="$(var checkpoint)" type="str"/>
  </node>
</launch>
