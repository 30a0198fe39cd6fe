"""What the image does from boot to power-off, with nobody at the keyboard."""
