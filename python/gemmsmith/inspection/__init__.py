"""What the compiler made of a kernel: resources, main loop, errata and bank conflicts."""
