"""Making a robot's model ready for a task: a floor, motors, servos and a pose to start from."""
