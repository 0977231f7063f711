"""Where and how arrays are worked on: threads, compiled loops and devices."""
