"""What was fitted, how it scores inputs, and its file. None of it imports scikit-learn."""
