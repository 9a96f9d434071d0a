"""What each object shows, and the Ready condition."""
