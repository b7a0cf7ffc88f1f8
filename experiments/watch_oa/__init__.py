"""The Watch-OA label policy, its Inspect tasks and the brand check."""
