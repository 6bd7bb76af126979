<?xml version="1.0"?>
<!-- An invented quadruped, for docs/tutorials/own_quadruped.md. x is forward, y left and z up. -->
<robot name="pup">
  <link name="trunk">
    <inertial>
      <origin xyz="0 0 0"/><mass value="5.6"/>
      <inertia ixx="0.017" iyy="0.064" izz="0.073" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 0"/><geometry><box size="0.36 0.17 0.09"/></geometry></collision>
    <collision><origin xyz="0.22 0 0.03"/><geometry><box size="0.09 0.09 0.07"/></geometry></collision>
  </link>

  <joint name="FL_hip" type="revolute">
    <parent link="trunk"/><child link="FL_shoulder"/><origin xyz="0.17 0.06 0"/><axis xyz="1 0 0"/>
    <limit lower="-0.8" upper="0.8" effort="18" velocity="25"/>
  </joint>
  <link name="FL_shoulder">
    <inertial>
      <origin xyz="0 0 0"/><mass value="0.5"/>
      <inertia ixx="0.0003" iyy="0.0003" izz="0.0003" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0.04 0"/><geometry><sphere radius="0.035"/></geometry></collision>
  </link>
  <joint name="FL_thigh" type="revolute">
    <parent link="FL_shoulder"/><child link="FL_upper"/><origin xyz="0 0.07 0"/><axis xyz="0 1 0"/>
    <limit lower="-1.0" upper="2.6" effort="18" velocity="25"/>
  </joint>
  <link name="FL_upper">
    <inertial>
      <origin xyz="0 0 -0.04"/><mass value="0.7"/>
      <inertia ixx="0.0026" iyy="0.0026" izz="0.0004" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.095"/><geometry><box size="0.035 0.025 0.19"/></geometry></collision>
  </link>
  <joint name="FL_knee" type="revolute">
    <parent link="FL_upper"/><child link="FL_lower"/><origin xyz="0 0 -0.19"/><axis xyz="0 1 0"/>
    <limit lower="-2.6" upper="-0.6" effort="25" velocity="25"/>
  </joint>
  <link name="FL_lower">
    <inertial>
      <origin xyz="0 0 -0.11"/><mass value="0.2"/>
      <inertia ixx="0.0009" iyy="0.0009" izz="3e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.08"/><geometry><cylinder radius="0.01" length="0.16"/></geometry></collision>
    <collision><origin xyz="0 0 -0.19"/><geometry><sphere radius="0.02"/></geometry></collision>
  </link>

  <joint name="FR_hip" type="revolute">
    <parent link="trunk"/><child link="FR_shoulder"/><origin xyz="0.17 -0.06 0"/><axis xyz="1 0 0"/>
    <limit lower="-0.8" upper="0.8" effort="18" velocity="25"/>
  </joint>
  <link name="FR_shoulder">
    <inertial>
      <origin xyz="0 0 0"/><mass value="0.5"/>
      <inertia ixx="0.0003" iyy="0.0003" izz="0.0003" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 -0.04 0"/><geometry><sphere radius="0.035"/></geometry></collision>
  </link>
  <joint name="FR_thigh" type="revolute">
    <parent link="FR_shoulder"/><child link="FR_upper"/><origin xyz="0 -0.07 0"/><axis xyz="0 1 0"/>
    <limit lower="-1.0" upper="2.6" effort="18" velocity="25"/>
  </joint>
  <link name="FR_upper">
    <inertial>
      <origin xyz="0 0 -0.04"/><mass value="0.7"/>
      <inertia ixx="0.0026" iyy="0.0026" izz="0.0004" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.095"/><geometry><box size="0.035 0.025 0.19"/></geometry></collision>
  </link>
  <joint name="FR_knee" type="revolute">
    <parent link="FR_upper"/><child link="FR_lower"/><origin xyz="0 0 -0.19"/><axis xyz="0 1 0"/>
    <limit lower="-2.6" upper="-0.6" effort="25" velocity="25"/>
  </joint>
  <link name="FR_lower">
    <inertial>
      <origin xyz="0 0 -0.11"/><mass value="0.2"/>
      <inertia ixx="0.0009" iyy="0.0009" izz="3e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.08"/><geometry><cylinder radius="0.01" length="0.16"/></geometry></collision>
    <collision><origin xyz="0 0 -0.19"/><geometry><sphere radius="0.02"/></geometry></collision>
  </link>

  <joint name="RL_hip" type="revolute">
    <parent link="trunk"/><child link="RL_shoulder"/><origin xyz="-0.17 0.06 0"/><axis xyz="1 0 0"/>
    <limit lower="-0.8" upper="0.8" effort="18" velocity="25"/>
  </joint>
  <link name="RL_shoulder">
    <inertial>
      <origin xyz="0 0 0"/><mass value="0.5"/>
      <inertia ixx="0.0003" iyy="0.0003" izz="0.0003" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0.04 0"/><geometry><sphere radius="0.035"/></geometry></collision>
  </link>
  <joint name="RL_thigh" type="revolute">
    <parent link="RL_shoulder"/><child link="RL_upper"/><origin xyz="0 0.07 0"/><axis xyz="0 1 0"/>
    <limit lower="-1.0" upper="2.6" effort="18" velocity="25"/>
  </joint>
  <link name="RL_upper">
    <inertial>
      <origin xyz="0 0 -0.04"/><mass value="0.7"/>
      <inertia ixx="0.0026" iyy="0.0026" izz="0.0004" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.095"/><geometry><box size="0.035 0.025 0.19"/></geometry></collision>
  </link>
  <joint name="RL_knee" type="revolute">
    <parent link="RL_upper"/><child link="RL_lower"/><origin xyz="0 0 -0.19"/><axis xyz="0 1 0"/>
    <limit lower="-2.6" upper="-0.6" effort="25" velocity="25"/>
  </joint>
  <link name="RL_lower">
    <inertial>
      <origin xyz="0 0 -0.11"/><mass value="0.2"/>
      <inertia ixx="0.0009" iyy="0.0009" izz="3e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.08"/><geometry><cylinder radius="0.01" length="0.16"/></geometry></collision>
    <collision><origin xyz="0 0 -0.19"/><geometry><sphere radius="0.02"/></geometry></collision>
  </link>

  <joint name="RR_hip" type="revolute">
    <parent link="trunk"/><child link="RR_shoulder"/><origin xyz="-0.17 -0.06 0"/><axis xyz="1 0 0"/>
    <limit lower="-0.8" upper="0.8" effort="18" velocity="25"/>
  </joint>
  <link name="RR_shoulder">
    <inertial>
      <origin xyz="0 0 0"/><mass value="0.5"/>
      <inertia ixx="0.0003" iyy="0.0003" izz="0.0003" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 -0.04 0"/><geometry><sphere radius="0.035"/></geometry></collision>
  </link>
  <joint name="RR_thigh" type="revolute">
    <parent link="RR_shoulder"/><child link="RR_upper"/><origin xyz="0 -0.07 0"/><axis xyz="0 1 0"/>
    <limit lower="-1.0" upper="2.6" effort="18" velocity="25"/>
  </joint>
  <link name="RR_upper">
    <inertial>
      <origin xyz="0 0 -0.04"/><mass value="0.7"/>
      <inertia ixx="0.0026" iyy="0.0026" izz="0.0004" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.095"/><geometry><box size="0.035 0.025 0.19"/></geometry></collision>
  </link>
  <joint name="RR_knee" type="revolute">
    <parent link="RR_upper"/><child link="RR_lower"/><origin xyz="0 0 -0.19"/><axis xyz="0 1 0"/>
    <limit lower="-2.6" upper="-0.6" effort="25" velocity="25"/>
  </joint>
  <link name="RR_lower">
    <inertial>
      <origin xyz="0 0 -0.11"/><mass value="0.2"/>
      <inertia ixx="0.0009" iyy="0.0009" izz="3e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.08"/><geometry><cylinder radius="0.01" length="0.16"/></geometry></collision>
    <collision><origin xyz="0 0 -0.19"/><geometry><sphere radius="0.02"/></geometry></collision>
  </link>
</robot>
