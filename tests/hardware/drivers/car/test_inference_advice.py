"""A slow model's advice to the car's driver, on an injected clock."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from realward_hardware.drivers.car.advice import Advice
from realward_hardware.errors import InputError
from realward_hardware.safety.car import CarLimits, CarSafeguards


def test_the_newest_observation_counts_until_it_is_too_old():
    advice = Advice(max_age=2)
    advice.receive(4, observed_at=10, now=11.5)
    advice.receive(0, observed_at=9.9, now=11.6)  # overtaken
    assert (advice.cap(12), advice.cap(12.01)) == (4, math.inf)
    advice.receive(0, observed_at=12, now=13)
    advice.receive(math.inf, observed_at=12.5, now=13)
    assert advice.cap(13) == math.inf


@pytest.mark.parametrize(
    ("cap", "observed_at"), [(math.nan, 10), (-1, 10), (9, 7.9), (9, 10.1), (9, -math.inf)]
)
def test_bad_or_misdated_advice_changes_nothing(cap, observed_at):
    advice = Advice(max_age=2)
    advice.receive(4, observed_at=9, now=10)
    with pytest.raises(InputError):
        advice.receive(cap, observed_at, now=10)
    assert advice.cap(10) == 4


@given(st.floats(0, 20), st.floats(-8, 3), st.floats(0, math.inf), st.floats(0.1, 9))
def test_advice_can_only_slow_the_car_and_never_brakes_harder_than_its_limit(
    speed, pedal, cap, most
):
    def order(advised_speed):
        limits = CarLimits(advice_braking=most)
        safeguards = CarSafeguards(limits, 2.85, 0.7, clock=iter([0, 0, 0.1]).__next__)
        safeguards.speed, safeguards.advised_speed = speed, advised_speed
        return safeguards.drive(1, {}, {"acceleration": [pedal], "steering_angle": [0.1]})

    free, advised = order(math.inf), order(cap)
    assert advised["steering_angle"] == free["steering_angle"] == 0.1
    hardest = min(free["acceleration"], -min(most, CarLimits.braking))
    assert hardest <= advised["acceleration"] <= free["acceleration"]
