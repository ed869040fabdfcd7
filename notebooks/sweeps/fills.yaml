notebook: quickstart
profile: demo
fixed:
  size: 256
  level: 3
  budget: 16
grid:
  fill: [inpaint, image-noise]
