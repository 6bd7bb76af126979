<!-- A Unitree Go2 of primitives, from the dimensions and inertias that Unitree publishes.
     Each calf carries its foot. Joint order and signs are those of Unitree's URDF. -->
<mujoco model="go2">
  <compiler angle="radian"/>

  <default>
    <joint axis="0 1 0" armature="0.01" damping="0.1" frictionloss="0.2" actuatorfrcrange="-23.7 23.7"/>
    <geom friction="0.6"/>
    <default class="calf">
      <joint range="-2.7227 -0.83776" actuatorfrcrange="-45.43 45.43"/>
    </default>
    <default class="upper_shin">
      <geom type="cylinder" size="0.013 0.06" pos="0.01 0 -0.06" euler="0 -0.2 0"/>
    </default>
    <default class="lower_shin">
      <geom type="cylinder" size="0.011 0.0325" pos="0.02 0 -0.148" euler="0 0.05 0"/>
    </default>
    <default class="foot">
      <geom type="sphere" size="0.022" pos="-0.002 0 -0.213" friction="0.8" priority="1"/>
    </default>
  </default>

  <worldbody>
    <body name="base" pos="0 0 0.45">
      <freejoint/>
      <inertial mass="6.921" pos="0.021112 0 -0.005366"
        fullinertia="0.02448 0.098077 0.107 0.00012166 0.0014849 -3.12e-05"/>
      <geom type="box" size="0.1881 0.04675 0.057"/>
      <geom type="cylinder" size="0.05 0.045" pos="0.285 0 0.01"/>
      <geom type="sphere" size="0.047" pos="0.293 0 -0.06"/>

      <body name="FL_hip" pos="0.1934 0.0465 0">
        <joint name="FL_hip_joint" axis="1 0 0" range="-1.0472 1.0472"/>
        <inertial mass="0.678" pos="-0.0054 0.00194 -0.000105"
          fullinertia="0.00048 0.000884 0.000596 -3.01e-06 1.11e-06 -1.42e-06"/>
        <geom type="cylinder" size="0.046 0.02" pos="0 0.08 0" zaxis="0 1 0"/>
        <body name="FL_thigh" pos="0 0.0955 0">
          <joint name="FL_thigh_joint" range="-1.5708 3.4907"/>
          <inertial mass="1.152" pos="-0.00374 -0.0223 -0.0327"
            fullinertia="0.00584 0.0058 0.00103 8.72e-05 -0.000289 0.000808"/>
          <geom type="box" size="0.017 0.01225 0.1065" pos="0 0 -0.1065"/>
          <body name="FL_calf" pos="0 0 -0.213">
            <joint name="FL_calf_joint" class="calf"/>
            <inertial mass="0.241352" pos="0.00629595 -0.000622121 -0.141417"
              fullinertia="0.0014635 0.00149 5.3269e-05 2.1754e-07 5.9668e-06 1.2248e-05"/>
            <geom class="upper_shin"/>
            <geom class="lower_shin"/>
            <geom name="FL_foot" class="foot"/>
          </body>
        </body>
      </body>

      <body name="FR_hip" pos="0.1934 -0.0465 0">
        <joint name="FR_hip_joint" axis="1 0 0" range="-1.0472 1.0472"/>
        <inertial mass="0.678" pos="-0.0054 -0.00194 -0.000105"
          fullinertia="0.00048 0.000884 0.000596 3.01e-06 1.11e-06 1.42e-06"/>
        <geom type="cylinder" size="0.046 0.02" pos="0 -0.08 0" zaxis="0 1 0"/>
        <body name="FR_thigh" pos="0 -0.0955 0">
          <joint name="FR_thigh_joint" range="-1.5708 3.4907"/>
          <inertial mass="1.152" pos="-0.00374 0.0223 -0.0327"
            fullinertia="0.00584 0.0058 0.00103 -8.72e-05 -0.000289 -0.000808"/>
          <geom type="box" size="0.017 0.01225 0.1065" pos="0 0 -0.1065"/>
          <body name="FR_calf" pos="0 0 -0.213">
            <joint name="FR_calf_joint" class="calf"/>
            <inertial mass="0.241352" pos="0.00629595 0.000622121 -0.141417"
              fullinertia="0.0014635 0.00149 5.3269e-05 -2.1754e-07 5.9668e-06 -1.2248e-05"/>
            <geom class="upper_shin"/>
            <geom class="lower_shin"/>
            <geom name="FR_foot" class="foot"/>
          </body>
        </body>
      </body>

      <body name="RL_hip" pos="-0.1934 0.0465 0">
        <joint name="RL_hip_joint" axis="1 0 0" range="-1.0472 1.0472"/>
        <inertial mass="0.678" pos="0.0054 0.00194 -0.000105"
          fullinertia="0.00048 0.000884 0.000596 3.01e-06 -1.11e-06 -1.42e-06"/>
        <geom type="cylinder" size="0.046 0.02" pos="0 0.08 0" zaxis="0 1 0"/>
        <body name="RL_thigh" pos="0 0.0955 0">
          <joint name="RL_thigh_joint" range="-0.5236 4.5379"/>
          <inertial mass="1.152" pos="-0.00374 -0.0223 -0.0327"
            fullinertia="0.00584 0.0058 0.00103 8.72e-05 -0.000289 0.000808"/>
          <geom type="box" size="0.017 0.01225 0.1065" pos="0 0 -0.1065"/>
          <body name="RL_calf" pos="0 0 -0.213">
            <joint name="RL_calf_joint" class="calf"/>
            <inertial mass="0.241352" pos="0.00629595 -0.000622121 -0.141417"
              fullinertia="0.0014635 0.00149 5.3269e-05 2.1754e-07 5.9668e-06 1.2248e-05"/>
            <geom class="upper_shin"/>
            <geom class="lower_shin"/>
            <geom name="RL_foot" class="foot"/>
          </body>
        </body>
      </body>

      <body name="RR_hip" pos="-0.1934 -0.0465 0">
        <joint name="RR_hip_joint" axis="1 0 0" range="-1.0472 1.0472"/>
        <inertial mass="0.678" pos="0.0054 -0.00194 -0.000105"
          fullinertia="0.00048 0.000884 0.000596 -3.01e-06 -1.11e-06 1.42e-06"/>
        <geom type="cylinder" size="0.046 0.02" pos="0 -0.08 0" zaxis="0 1 0"/>
        <body name="RR_thigh" pos="0 -0.0955 0">
          <joint name="RR_thigh_joint" range="-0.5236 4.5379"/>
          <inertial mass="1.152" pos="-0.00374 0.0223 -0.0327"
            fullinertia="0.00584 0.0058 0.00103 -8.72e-05 -0.000289 -0.000808"/>
          <geom type="box" size="0.017 0.01225 0.1065" pos="0 0 -0.1065"/>
          <body name="RR_calf" pos="0 0 -0.213">
            <joint name="RR_calf_joint" class="calf"/>
            <inertial mass="0.241352" pos="0.00629595 0.000622121 -0.141417"
              fullinertia="0.0014635 0.00149 5.3269e-05 -2.1754e-07 5.9668e-06 -1.2248e-05"/>
            <geom class="upper_shin"/>
            <geom class="lower_shin"/>
            <geom name="RR_foot" class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
