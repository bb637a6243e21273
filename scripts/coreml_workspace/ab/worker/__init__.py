"""What runs inside pytest, in the venv. It imports nothing from the rest of the tool."""
