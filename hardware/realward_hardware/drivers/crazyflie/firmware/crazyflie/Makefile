# Builds the stock Crazyflie firmware with this controller app in it:
#   make CRAZYFLIE_BASE=/path/to/crazyflie-firmware         gives build/*.bin
#   make CRAZYFLIE_BASE=/path/to/crazyflie-firmware cload   flashes it
ifeq ($(wildcard $(CRAZYFLIE_BASE)/tools/make/oot.mk),)
$(error Set CRAZYFLIE_BASE to a checkout of bitcraze/crazyflie-firmware, with its submodules)
endif
ifneq ($(words $(CURDIR)),1)
$(error The firmware's build cannot work in a path with spaces. Copy this folder elsewhere)
endif

override CRAZYFLIE_BASE := $(abspath $(CRAZYFLIE_BASE))
OOT := $(CURDIR)
OOT_CONFIG := $(OOT)/app-config
# Other defaults depend on the platform, so app-config must be there from the first pass.
DEFAULT_CONFIG := KCONFIG_ALLCONFIG=$(OOT_CONFIG) alldefconfig

include $(CRAZYFLIE_BASE)/tools/make/oot.mk
