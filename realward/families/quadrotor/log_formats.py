"""The signals and the kinds of log that only a quadrotor has."""

from realward.families.quadrotor import usd_log
from realward.identification.signals import Kind, LogFormats

# Upstream gives the gyro in rad/s, and Vicon's own rates in the world frame, so those are unused.
NANOBENCH = {
    "time": ("t", "s"),
    "position": ("px py pz", "m"),
    "orientation": ("qw qx qy qz", "1"),
    "linear_velocity": ("vx vy vz", "m/s"),
    "linear_acceleration": ("imu_acc_x imu_acc_y imu_acc_z", "g"),
    "angular_velocity": ("imu_gyro_x imu_gyro_y imu_gyro_z", "rad/s"),
    "motor_pwm": ("motor_motor_m1 motor_motor_m2 motor_motor_m3 motor_motor_m4", "uint16"),
    "battery_voltage": ("pwr_pm_vbat", "V"),
}
FORMATS = LogFormats(
    signals={
        "rotor_thrust": Kind(4, {"N": 1.0, "mN": 1e-3}, (0, 50)),
        "motor_pwm": Kind(4, {"1": 1.0, "%": 0.01, "uint16": 1 / 65535}, (0, 1.01)),
    },
    readers={usd_log.MAGIC: usd_log.read},
    tables={"NanoBench": NANOBENCH},
)
