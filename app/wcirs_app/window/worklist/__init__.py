"""The list of exams."""
