<!-- The legs of a Unitree G1 (29 joints, revision 1.0) in primitives, from the dimensions and
     inertias that Unitree publishes. The pelvis carries the waist, torso and arms as one rigid
     mass, with their joints at zero. Link frames are parallel to the pelvis at zero angles.
     Collision shapes are rough outlines, apart from the four points of each sole. -->
<mujoco model="g1">
  <compiler angle="radian"/>

  <default>
    <joint damping="0.1" frictionloss="0.3"/>
    <geom friction="0.6"/>
    <default class="sole">
      <geom type="sphere" size="0.005" priority="1"/>
    </default>
  </default>

  <worldbody>
    <body name="pelvis" pos="0 0 0.793">
      <freejoint/>
      <inertial mass="18.9691" pos="0.022632 0.000145 0.139697"
        fullinertia="0.579174 0.487544 0.259332 9.863e-05 0.0174753 -0.00024627"/>
      <geom type="sphere" size="0.07" pos="0 0 -0.07"/>
      <geom type="box" size="0.08 0.11 0.15" pos="0 0 0.19"/>
      <geom type="sphere" size="0.06" pos="0.01 0 0.43"/>

      <body name="left_hip_pitch" pos="0 0.064452 -0.1027">
        <joint name="left_hip_pitch_joint" axis="0 1 0" range="-2.5307 2.8798"
          armature="0.01018" actuatorfrcrange="-88 88"/>
        <inertial mass="1.35" pos="0.002741 0.047791 -0.02606"
          fullinertia="0.001811 0.0014193 0.0012812 3.68e-05 -3.44e-05 0.000171"/>
        <body name="left_hip_roll" pos="0 0.052 -0.030465">
          <joint name="left_hip_roll_joint" axis="0.984744 0 0.17401" range="-0.5236 2.9671"
            armature="0.0251" actuatorfrcrange="-139 139"/>
          <inertial mass="1.52" pos="0.044659 -0.001045 -0.081405"
            fullinertia="0.0024895 0.0024123 0.00154731 -6.94e-06 -0.00024414 1.746e-05"/>
          <body name="left_hip_yaw" pos="0.046218 0 -0.117876">
            <joint name="left_hip_yaw_joint" axis="-0.17401 0 0.984744" range="-2.7576 2.7576"
              armature="0.01018" actuatorfrcrange="-88 88"/>
            <inertial mass="1.702" pos="-0.030591 -0.010981 -0.158522"
              fullinertia="0.00651853 0.0076124 0.00240786 -0.00040979 -0.00179939 -0.00079057"/>
            <geom type="capsule" size="0.05" fromto="-0.03 0 -0.03 -0.045 0 -0.15"/>
            <body name="left_knee" pos="-0.04622 0.002149 -0.188255">
              <joint name="left_knee_joint" axis="0 1 0" range="-0.087267 2.8798"
                armature="0.0251" actuatorfrcrange="-139 139"/>
              <inertial mass="1.932" pos="0.005457 0.003964 -0.12074"
                fullinertia="0.011329 0.011277 0.0015168 4.817e-05 -4.49e-05 -0.0007146"/>
              <geom type="capsule" size="0.04" fromto="0 0 -0.03 0 0 -0.25"/>
              <body name="left_ankle_pitch" pos="0 -9.4e-05 -0.30001">
                <joint name="left_ankle_pitch_joint" axis="0 1 0" range="-0.87267 0.5236"
                  armature="0.00722" actuatorfrcrange="-50 50"/>
                <inertial mass="0.074" pos="-0.007269 0 0.011137"
                  fullinertia="8.4e-06 1.89e-05 1.26e-05 0 -2.9e-06 0"/>
                <body name="left_ankle_roll" pos="0 0 -0.017558">
                  <joint name="left_ankle_roll_joint" axis="1 0 0" range="-0.2618 0.2618"
                    armature="0.00722" actuatorfrcrange="-50 50"/>
                  <inertial mass="0.608" pos="0.026505 0 -0.016425"
                    fullinertia="0.0002231 0.0016161 0.0016667 2e-07 8.91e-05 -1e-07"/>
                  <geom class="sole" pos="-0.05 0.025 -0.03"/>
                  <geom class="sole" pos="-0.05 -0.025 -0.03"/>
                  <geom class="sole" pos="0.12 0.03 -0.03"/>
                  <geom class="sole" pos="0.12 -0.03 -0.03"/>
                  <geom type="box" size="0.09 0.03 0.01" pos="0.035 0 -0.015"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>

      <body name="right_hip_pitch" pos="0 -0.064452 -0.1027">
        <joint name="right_hip_pitch_joint" axis="0 1 0" range="-2.5307 2.8798"
          armature="0.01018" actuatorfrcrange="-88 88"/>
        <inertial mass="1.35" pos="0.002741 -0.047791 -0.02606"
          fullinertia="0.001811 0.0014193 0.0012812 -3.68e-05 -3.44e-05 -0.000171"/>
        <body name="right_hip_roll" pos="0 -0.052 -0.030465">
          <joint name="right_hip_roll_joint" axis="0.984744 0 0.17401" range="-2.9671 0.5236"
            armature="0.0251" actuatorfrcrange="-139 139"/>
          <inertial mass="1.52" pos="0.044659 0.001045 -0.081405"
            fullinertia="0.0024895 0.0024123 0.00154731 6.94e-06 -0.00024414 -1.746e-05"/>
          <body name="right_hip_yaw" pos="0.046218 0 -0.117876">
            <joint name="right_hip_yaw_joint" axis="-0.17401 0 0.984744" range="-2.7576 2.7576"
              armature="0.01018" actuatorfrcrange="-88 88"/>
            <inertial mass="1.702" pos="-0.030591 0.010981 -0.158522"
              fullinertia="0.00651853 0.0076124 0.00240786 0.00040979 -0.00179939 0.00079057"/>
            <geom type="capsule" size="0.05" fromto="-0.03 0 -0.03 -0.045 0 -0.15"/>
            <body name="right_knee" pos="-0.04622 -0.002149 -0.188255">
              <joint name="right_knee_joint" axis="0 1 0" range="-0.087267 2.8798"
                armature="0.0251" actuatorfrcrange="-139 139"/>
              <inertial mass="1.932" pos="0.005457 -0.003964 -0.12074"
                fullinertia="0.011329 0.011277 0.0015168 -4.824e-05 4.49e-05 0.0007146"/>
              <geom type="capsule" size="0.04" fromto="0 0 -0.03 0 0 -0.25"/>
              <body name="right_ankle_pitch" pos="0 9.4e-05 -0.30001">
                <joint name="right_ankle_pitch_joint" axis="0 1 0" range="-0.87267 0.5236"
                  armature="0.00722" actuatorfrcrange="-50 50"/>
                <inertial mass="0.074" pos="-0.007269 0 0.011137"
                  fullinertia="8.4e-06 1.89e-05 1.26e-05 0 -2.9e-06 0"/>
                <body name="right_ankle_roll" pos="0 0 -0.017558">
                  <joint name="right_ankle_roll_joint" axis="1 0 0" range="-0.2618 0.2618"
                    armature="0.00722" actuatorfrcrange="-50 50"/>
                  <inertial mass="0.608" pos="0.026505 0 -0.016425"
                    fullinertia="0.0002231 0.0016161 0.0016667 -2e-07 8.91e-05 1e-07"/>
                  <geom class="sole" pos="-0.05 0.025 -0.03"/>
                  <geom class="sole" pos="-0.05 -0.025 -0.03"/>
                  <geom class="sole" pos="0.12 0.03 -0.03"/>
                  <geom class="sole" pos="0.12 -0.03 -0.03"/>
                  <geom type="box" size="0.09 0.03 0.01" pos="0.035 0 -0.015"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
