"""What any role needs to run as a process."""
