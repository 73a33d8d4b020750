"""The script for `mitmdump -s`. `agenttrace addon` prints its path."""

from agenttrace.proxy.mitm.addon import MitmdumpAddon

addons = [MitmdumpAddon()]
