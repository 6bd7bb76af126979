"""The car twin's MuJoCo model: a sprung body on four wheels, and boxes for its lidar to see."""

WHEEL_RADIUS, WHEEL_MASS, CENTRE_HEIGHT = 0.34, 25.0, 0.55  # m, kg, m
WHEELS = ("front_left", "front_right", "rear_left", "rear_right")
PHYSICS_SECONDS = 0.005
SCENERY_GROUP, CAR_GROUP = 0, 1  # the lidar sees only the first


def track_of(width: float) -> float:
    """Return the distance between the wheels of an axle, for a car of this width."""
    return 0.8 * width


def car_xml(
    length: float, width: float, wheelbase: float, mass: float, friction: float, boxes: int
) -> str:
    """Return the car's MJCF; its frame is on the ground, under the centre of its outline."""
    sprung = mass - 4 * WHEEL_MASS
    spring = sprung / 4 * 12.0**2  # N/m, for a bounce of 12 rad/s
    sag = sprung * 9.81 / 4 / spring
    wheels = ""
    for name in WHEELS:
        x = wheelbase / 2 * (1 if "front" in name else -1)
        y = track_of(width) / 2 * (1 if "left" in name else -1)
        pivot = f'<joint name="{name}_steer" axis="0 0 1" armature="5"/>' if "front" in name else ""
        # A sphere touches the road at one point, and so rolls smoothly at any time step.
        wheels += f"""
        <body pos="{x} {y} {WHEEL_RADIUS}">
          <joint type="slide" axis="0 0 1" stiffness="{spring}" springref="{-sag}"
            damping="{spring / 10}"/>
          {pivot}
          <inertial pos="0 0 0" mass="5" diaginertia="0.1 0.1 0.1"/>
          <body>
            <joint name="{name}" axis="0 1 0" frictionloss="1" solimpfriction="0.999 0.999 0.001"/>
            <geom size="{WHEEL_RADIUS}" mass="{WHEEL_MASS - 5}" group="{CAR_GROUP}" contype="1"/>
          </body>
        </body>"""
    servos = "".join(f'<position joint="{w}_steer" kp="4e4" kv="900"/>' for w in WHEELS[:2])
    motors = "".join(f'<motor joint="{wheel}"/>' for wheel in WHEELS)
    box = f'<body mocap="true"><geom type="box" size="1 1 1" group="{SCENERY_GROUP}"/></body>'
    return f"""
    <mujoco>
      <option timestep="{PHYSICS_SECONDS}" integrator="implicitfast" cone="elliptic"/>
      <default><geom contype="0" conaffinity="0" friction="{friction}"/></default>
      <worldbody>
        <geom type="plane" size="0 0 1" conaffinity="1" group="{SCENERY_GROUP}"/>
        <body name="car">
          <freejoint/>
          <geom type="box" size="{0.45 * length} {width / 2} 0.4" pos="0 0 {CENTRE_HEIGHT}"
            mass="{sprung}" group="{CAR_GROUP}"/>
          {wheels}
        </body>
        {box * boxes}
      </worldbody>
      <actuator>{servos}{motors}</actuator>
    </mujoco>"""
