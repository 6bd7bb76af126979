"""What is particular to one robot or family. The generic nodes find it by entry point."""
