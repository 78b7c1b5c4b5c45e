"""What several parties learn by pooling their views."""
