"""What held-out rows say of a model: intervals, the partners' lift, importance and curves."""
