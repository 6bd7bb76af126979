<launch>
  <arg name="bundle" description="The folder of an exported driving policy."/>
  <arg name="base" default="twin" description="What the real car takes: twist, ackermann or carla. With twin, one is started."/>
  <arg name="map" default="" description="An OpenDRIVE file. Without one, its text is awaited on the topic map."/>
  <arg name="obstacles" default="points" description="points: find them with a lidar. boxes: take them from the topic obstacles.">
    <choice value="points"/>
    <choice value="boxes"/>
  </arg>
  <arg name="dry_run" default="false" description="Read the sensors and run the policy, but send nothing."/>
  <arg name="provider" default="cpu" description="Where the policy runs: cpu, cuda or tensorrt."/>
  <arg name="record" default="" description="A new MCAP file for what the policy saw and gave."/>
  <arg name="record_driver" default="" description="A new MCAP file for what the driver gave the policy and got back."/>
  <arg name="parameters" default="$(dirname)/parameters.yaml" description="A file of further parameters, such as limits."/>
  <arg name="twin" default="" description="Keys for the twin, such as mission.route_length=1000."/>
  <arg name="twin_takes" default="twist" description="The twin's kind of base: twist or ackermann."/>
  <arg name="adviser" default="none" description="A slow model that may advise a lower speed: vlm, remote, MODULE:FACTORY or none."/>
  <arg name="model" default="" description="The adviser's model: a name or folder, or with remote its name at the endpoint."/>
  <arg name="url" default="" description="With adviser:=remote, an OpenAI-compatible endpoint. Its key is in REALWARD_API_KEY."/>
  <arg name="device" default="cpu" description="Where the adviser runs, such as cuda."/>
  <arg name="compressed" default="false" description="Read IMAGE_TOPIC/compressed instead."/>
  <arg name="odom_topic" default="odom" description="nav_msgs/Odometry, in the map's frame."/>
  <arg name="route_topic" default="route" description="nav_msgs/Path, of places to pass."/>
  <arg name="map_topic" default="map" description="A latched std_msgs/String of OpenDRIVE."/>
  <arg name="points_topic" default="points" description="sensor_msgs/PointCloud2."/>
  <arg name="obstacles_topic" default="obstacles" description="visualization_msgs/MarkerArray, of boxes."/>
  <arg name="lights_topic" default="lights" description="diagnostic_msgs/DiagnosticArray, of colours by the light's id."/>
  <arg name="image_topic" default="image" description="sensor_msgs/Image, for the adviser."/>
  <arg name="drive_topic" default="drive" description="Where the real base listens."/>
  <arg name="network" default="$(env REALWARD_NETWORK host)" description="Who can reach the nodes: host, an interface such as wlan0, or any."/>
  <arg name="peers" default="$(env REALWARD_PEERS '')" description="Other hosts that can reach them: addresses or names, with commas between."/>
  <arg name="estop_timeout" default="" description="Seconds of silence on the topic estop after which it comes down. By default, no heartbeat is needed."/>
  <arg name="max_speed" default="" description="In m/s. A real base must be given it."/>
  <arg name="wheelbase" default="" description="In metres. A real base must be given it."/>
  <arg name="length" default="" description="Of the outline, in metres. A real base must be given it."/>
  <arg name="width" default="" description="Of the outline, in metres. A real base must be given it."/>
  <arg name="max_route_error" default="" description="In metres; by default 5."/>
  <arg name="braking" default="" description="Of a safe stop, in m/s^2; by default 5."/>

  <!-- Tests for a value without running the argument as Python, in a way that Humble also reads.
       Each starts false, since values outlive an earlier include. -->
  <let name="adviser_is_none" value="false"/>
  <let name="base_is_carla" value="false"/>
  <let name="base_is_twin" value="false"/>
  <let name="obstacles_are_boxes" value="false"/>
  <let name="obstacles_are_points" value="false"/>
  <let name="base_is_$(var base)" value="true"/>
  <let name="obstacles_are_$(var obstacles)" value="true"/>
  <let name="adviser_is_$(var adviser)" value="true"/>
  <let name="usual_centre" value=""/>
  <let name="usual_centre" value="0.0" if="$(var base_is_carla)"/>
  <arg name="centre_ahead" default="$(var usual_centre)" description="Metres from the odometry's child frame forwards to the centre of the outline: half the wheelbase, or 0 with carla."/>
  <let name="usual_namespace" value="/"/>
  <let name="usual_namespace" value="/twin" if="$(var base_is_twin)"/>
  <arg name="namespace" default="$(var usual_namespace)" description="Of the nodes, topics and services: /twin with a twin, and otherwise /."/>
  <!-- A real car's own localisation places it. -->
  <let name="usual_tf" value="body"/>
  <let name="usual_tf" value="all" if="$(var base_is_twin)"/>
  <arg name="tf" default="$(var usual_tf)" description="The transforms to publish: all, body (none above base_link), or none, which starts no tf_node.">
    <choice value="all"/>
    <choice value="body"/>
    <choice value="none"/>
  </arg>
  <arg name="urdf" default="" description="A URDF file to show in place of the built-in description."/>
  <arg name="frame_prefix" default="" description="With a name such as robot1, the frames start with it, and go on the shared /tf."/>
  <let name="tf_is_none" value="false"/>
  <let name="tf_is_$(var tf)" value="true"/>
  <let name="idle frame_prefix" value="no transforms are published" if="$(var tf_is_none)"/>

  <let name="checked_file" value="car.launch.xml"/>
  <let name="idle twin twin_takes" value="this launch drives a real robot, and starts no twin" unless="$(var base_is_twin)"/>
  <let name="idle odom_topic route_topic map_topic points_topic obstacles_topic lights_topic image_topic drive_topic compressed" value="this launch starts a twin, whose own topics are fixed" if="$(var base_is_twin)"/>
  <let name="idle model url device image_topic compressed" value="there is no adviser" if="$(var adviser_is_none)"/>
  <let name="idle points_topic" value="obstacles come as boxes" if="$(var obstacles_are_boxes)"/>
  <include file="$(dirname)/check_arguments.launch.py"/>
  <set_env name="REALWARD_NETWORK" value="$(var network)"/>
  <set_env name="REALWARD_PEERS" value="$(var peers)"/>
  <!-- Time to brake after Ctrl-C, before launch sends harder signals. -->
  <let name="sigterm_timeout" value="20"/>


  <executable name="twin" output="screen" if="$(var base_is_twin)"
    cmd="realward twin robot=car policy=$(var bundle) namespace=$(var namespace) twin.takes=$(var twin_takes) centre_ahead=$(var centre_ahead) mission.obstacles=$(var obstacles) keys=$(var twin)"/>

  <node pkg="realward_ros" exec="obstacles_node" name="obstacles_node" namespace="$(var namespace)" output="screen" if="$(var obstacles_are_points)">
    <param from="$(var parameters)"/>
    <param name="parameters_file" value="$(var parameters)" type="str"/>
    <param name="base" value="$(var base)" type="str"/>
    <param name="launch.wheelbase" value="$(var wheelbase)" type="str"/>
    <param name="launch.length" value="$(var length)" type="str"/>
    <param name="launch.width" value="$(var width)" type="str"/>
    <param name="launch.centre_ahead" value="$(var centre_ahead)" type="str"/>
    <remap from="odom" to="$(var odom_topic)"/>
    <remap from="points" to="$(var points_topic)"/>
    <remap from="obstacles" to="$(var obstacles_topic)"/>
  </node>

  <node pkg="realward_ros" exec="driver_node" name="driver_node" namespace="$(var namespace)" output="screen">
    <param from="$(var parameters)"/>
    <param name="parameters_file" value="$(var parameters)" type="str"/>
    <param name="robot" value="car"/>
    <param name="bundle" value="$(var bundle)" type="str"/>
    <param name="base" value="$(var base)" type="str"/>
    <param name="twin_takes" value="$(var twin_takes)" type="str"/>
    <param name="map" value="$(var map)" type="str"/>
    <param name="dry_run" value="$(var dry_run)" type="bool"/>
    <param name="record" value="$(var record_driver)" type="str"/>
    <param name="urdf" value="$(var urdf)" type="str"/>
    <param name="launch.estop_timeout" value="$(var estop_timeout)" type="str"/>
    <param name="launch.max_speed" value="$(var max_speed)" type="str"/>
    <param name="launch.wheelbase" value="$(var wheelbase)" type="str"/>
    <param name="launch.length" value="$(var length)" type="str"/>
    <param name="launch.width" value="$(var width)" type="str"/>
    <param name="launch.max_route_error" value="$(var max_route_error)" type="str"/>
    <param name="launch.braking" value="$(var braking)" type="str"/>
    <param name="launch.centre_ahead" value="$(var centre_ahead)" type="str"/>
    <remap from="odom" to="$(var odom_topic)"/>
    <remap from="route" to="$(var route_topic)"/>
    <remap from="map" to="$(var map_topic)"/>
    <remap from="obstacles" to="$(var obstacles_topic)"/>
    <remap from="lights" to="$(var lights_topic)"/>
    <remap from="drive" to="$(var drive_topic)"/>
  </node>

  <node pkg="realward_ros" exec="watchdog_node" name="watchdog_node" namespace="$(var namespace)" output="screen" unless="$(var dry_run)">
    <param name="base" value="$(var base)" type="str"/>
    <param name="twin_takes" value="$(var twin_takes)" type="str"/>
    <remap from="drive" to="$(var drive_topic)"/>
  </node>

  <node pkg="realward_ros" exec="policy_node" name="policy_node" namespace="$(var namespace)" output="screen">
    <param from="$(var parameters)"/>
    <param name="parameters_file" value="$(var parameters)" type="str"/>
    <param name="bundle" value="$(var bundle)" type="str"/>
    <param name="provider" value="$(var provider)" type="str"/>
    <param name="record" value="$(var record)" type="str"/>
    <param name="urdf" value="$(var urdf)" type="str"/>
  </node>

  <node pkg="realward_ros" exec="inference_node" name="inference_node" namespace="$(var namespace)" output="screen" unless="$(var adviser_is_none)">
    <param from="$(var parameters)"/>
    <param name="parameters_file" value="$(var parameters)" type="str"/>
    <param name="adviser" value="$(var adviser)" type="str"/>
    <param name="model" value="$(var model)" type="str"/>
    <param name="url" value="$(var url)" type="str"/>
    <param name="device" value="$(var device)" type="str"/>
    <param name="compressed" value="$(var compressed)" type="bool"/>
    <remap from="image" to="$(var image_topic)"/>
  </node>

  <node pkg="realward_ros" exec="tf_node" name="tf_node" namespace="$(var namespace)" output="screen" unless="$(var tf_is_none)">
    <param name="bundle" value="$(var bundle)" type="str"/>
    <param name="tf" value="$(var tf)" type="str"/>
    <param name="urdf" value="$(var urdf)" type="str"/>
    <param name="frame_prefix" value="$(var frame_prefix)" type="str"/>
    <param name="launch.wheelbase" value="$(var wheelbase)" type="str"/>
    <param name="launch.length" value="$(var length)" type="str"/>
    <param name="launch.width" value="$(var width)" type="str"/>
    <param name="launch.centre_ahead" value="$(var centre_ahead)" type="str"/>
    <remap from="odom" to="$(var odom_topic)"/>
  </node>
</launch>
