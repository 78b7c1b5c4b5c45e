"""Rule hiding, after Local Distortion Hiding (Feretzakis, Kalles and Verykios)."""
