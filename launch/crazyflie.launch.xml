<launch>
  <arg name="bundle" description="The folder of the exported policy whose firmware is on board."/>
  <arg name="uri" default="twin" description="The real Crazyflie's address, such as radio://0/80/2M/E7E7E7E7E7. With twin, one is started."/>
  <arg name="dry_run" default="false" description="Read the sensors, but send nothing."/>
  <arg name="policy" default="true" description="With false, the firmware's stock controller flies."/>
  <arg name="height" default="0.5" description="Of the take-off, in metres."/>
  <arg name="record" default="" description="A new MCAP file for all that the driver read and was sent."/>
  <arg name="parameters" default="$(dirname)/parameters.yaml" description="A file of further parameters, such as limits."/>
  <arg name="namespace" default="/" description="Of the node, topics and services."/>
  <arg name="twin" default="" description="Keys for the twin, such as twin.payload=0.003."/>
  <arg name="twin_port" default="19850" description="The UDP port of a twin."/>
  <!-- Time to land after Ctrl-C, before launch sends harder signals. -->
  <let name="sigterm_timeout" value="20"/>

  <!-- Tests for twin without running the argument as Python, in a way that Humble also reads. -->
  <let name="uri_is_$(var uri)" value="true"/>
  <executable name="twin" output="screen" if="$(var uri_is_twin false)"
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
  </node>
</launch>
