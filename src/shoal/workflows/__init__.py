"""The jobs behind the commands. They report progress through callbacks, and print nothing."""
