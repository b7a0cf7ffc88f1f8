"""Files in and out. Only `migrations.py` knows what the lab keeps in them."""
