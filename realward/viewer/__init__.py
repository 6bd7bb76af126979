"""The live view in a browser. It steps a simulator or a recording, and never a real robot."""
