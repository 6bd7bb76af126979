<launch>
  <arg name="bundle" description="The folder of an exported aeropendulum policy."/>
  <let name="robot" value="aeropendulum"/>
  <let name="checked_file" value="$(dirname)/aeropendulum.launch.xml"/>
  <include file="$(find-pkg-share realward_ros)/launch/robot.launch.xml"/>
</launch>
