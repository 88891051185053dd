"""What a model's context head estimates for one image: view quality and anatomical region."""

CONTEXT_COLUMNS = ("view_quality", "stomach", "small_bowel", "colon")
"""Each is from 0 to 1. A higher view quality is cleaner. The region probabilities sum to 1."""

REDUCED_VIEW_THRESHOLD = 0.5
"""An image has a reduced mucosal view if its view quality is below this value."""
