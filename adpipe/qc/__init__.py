"""Quality control: what is measured on a scan, and the verdict that follows."""
