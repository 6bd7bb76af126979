<!-- An SO-101 of boxes. Frames, masses and finger faces follow the maker's model. -->
<mujoco model="so101">
  <compiler angle="radian" eulerseq="XYZ"/>
  <option integrator="implicitfast" cone="elliptic" impratio="10" iterations="20" tolerance="1e-6"/>
  <visual><headlight active="0"/></visual>
  <default>
    <geom type="box" contype="0" conaffinity="0" solref="0.014 1" solimp="0.98 0.995 0.001"/>
    <!-- An STS3215 at 7.4 V with P = 16. Most of the damping is its back-EMF. -->
    <position kp="8.9" forcerange="-3.25 3.25"/>
    <default class="arm">
      <joint damping="0.6" frictionloss="0.052" armature="0.028"/>
      <default class="hand"><geom contype="1" condim="4" friction="1 0.005 0"/></default>
    </default>
    <!-- A contact takes the higher friction: an object's on the table, the hand's in a grasp. -->
    <default class="object"><geom contype="1" conaffinity="1" mass="0.02"/></default>
    <default class="bowl"><geom conaffinity="1" size="0.002 0.024 0.015" friction="0.4"/></default>
  </default>

  <worldbody>
    <light name="sun" type="directional" dir="0 0 -1" castshadow="false"/>
    <geom name="table" type="plane" size="0 0 1" conaffinity="1" friction="0.1"/>

    <body name="base" childclass="arm">
      <inertial pos="0.0137 -0.0001 0.0335" mass="0.147" diaginertia="114.7e-6 136.1e-6 130.4e-6"/>
      <geom pos="0.012 0 0.03" size="0.043 0.045 0.03"/>
      <body name="shoulder" pos="0.038835 0 0.0624">
        <joint name="shoulder_pan" axis="0 0 -1" range="-1.91986 1.91986"/>
        <inertial pos="0.0308 0 0.0253" mass="0.1" diaginertia="83.8e-6 81e-6 24e-6"/>
        <geom pos="0.025 0 0.02" size="0.026 0.027 0.044"/>
        <body name="upper_arm" pos="0.030399 -0.018278 0.0542">
          <joint name="shoulder_lift" axis="0 1 0" range="-1.74533 1.74533"/>
          <inertial pos="0.0084 0.0184 0.0898" mass="0.103" diaginertia="147.3e-6 142.5e-6 40.8e-6"/>
          <geom pos="0.008 0.019 0.059" size="0.02 0.032 0.07"/>
          <body name="lower_arm" pos="0.028 0 0.11257">
            <joint name="elbow_flex" axis="0 1 0" range="-1.69 1.69"/>
            <inertial pos="0.0981 0.0183 0.0032" mass="0.104" diaginertia="28.7e-6 145.3e-6 159.8e-6"/>
            <geom pos="0.066 0.019 0.003" size="0.078 0.03 0.016"/>
            <body name="wrist" pos="0.1349 0 0.0052">
              <joint name="wrist_flex" axis="0 1 0" range="-1.65806 1.65806"/>
              <inertial pos="0.0386 0.0281 0.0001" mass="0.079" diaginertia="25.4e-6 21e-6 36.8e-6"/>
              <geom pos="0.027 0.021 0.002" size="0.036 0.029 0.018"/>
              <body name="gripper" pos="0.0611 0.0181 0" euler="0.04868 0 0">
                <joint name="wrist_roll" axis="-1 0 0" range="-2.74385 2.84121"/>
                <inertial pos="0.0252 0.0002 0.0002" mass="0.087" diaginertia="34.5e-6 43.4e-6 27.5e-6"/>
                <site name="tool" pos="0.098127 -0.000218 -0.0079"/>
                <geom name="palm" class="hand" pos="0.022 -0.002 -0.002" size="0.023 0.024 0.03"/>
                <geom name="finger" class="hand" pos="0.064 0 -0.0176" size="0.019 0.009 0.006"/>
                <geom name="finger_tip" class="hand" pos="0.094 0 -0.0119" size="0.011 0.006 0.004"/>
                <body name="jaw" pos="0.0234 0.0188 0.0202">
                  <joint name="gripper" axis="0 -1 0" range="-0.17453 1.74533"/>
                  <inertial pos="0.03 -0.0193 -0.0016" mass="0.012" diaginertia="1.9e-6 5.3e-6 6.6e-6"/>
                  <geom name="jaw" class="hand" pos="0.04 -0.0188 -0.0023" size="0.022 0.009 0.006"/>
                  <geom name="jaw_tip" class="hand" pos="0.0716 -0.0188 -0.0078" size="0.01 0.006 0.0045"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>

    <body name="cube" pos="0.2 -0.08 0.0125">
      <freejoint/>
      <geom name="cube" class="object" size="0.0125 0.0125 0.0125"/>
    </body>
    <!-- A soft ball: rolling friction stops it. -->
    <body name="ball" pos="0.2 0 0.0135">
      <freejoint/>
      <geom name="ball" class="object" type="sphere" size="0.0135" condim="6" friction="1 0.005 0.003"/>
    </body>
    <body name="cylinder" pos="0.2 0.08 0.012">
      <freejoint/>
      <geom name="cylinder" class="object" type="cylinder" size="0.014 0.012"/>
    </body>

    <body name="bowl" mocap="true" pos="0.15 0.2 0">
      <geom type="cylinder" size="0.05 0.0005"/>
      <geom class="bowl" pos="0.0530 0 0.014" euler="0 0.3 0.0000"/>
      <geom class="bowl" pos="0.0375 0.0375 0.014" euler="0 0.3 0.7854"/>
      <geom class="bowl" pos="0 0.0530 0.014" euler="0 0.3 1.5708"/>
      <geom class="bowl" pos="-0.0375 0.0375 0.014" euler="0 0.3 2.3562"/>
      <geom class="bowl" pos="-0.0530 0 0.014" euler="0 0.3 3.1416"/>
      <geom class="bowl" pos="-0.0375 -0.0375 0.014" euler="0 0.3 3.9270"/>
      <geom class="bowl" pos="0 -0.0530 0.014" euler="0 0.3 4.7124"/>
      <geom class="bowl" pos="0.0375 -0.0375 0.014" euler="0 0.3 5.4978"/>
    </body>
    <!-- Its x axis points away from the arm. -->
    <body name="zone" mocap="true" pos="0.15 -0.2 0">
      <geom name="zone" size="0.085 0.035 0.0005"/>
    </body>
  </worldbody>

  <actuator>
    <position name="shoulder_pan" joint="shoulder_pan"/>
    <position name="shoulder_lift" joint="shoulder_lift"/>
    <position name="elbow_flex" joint="elbow_flex"/>
    <position name="wrist_flex" joint="wrist_flex"/>
    <position name="wrist_roll" joint="wrist_roll"/>
    <!-- The driver halves the gripper's torque, as LeRobot does. -->
    <position name="gripper" joint="gripper" forcerange="-1.6 1.6"/>
  </actuator>
</mujoco>
