# The paper's two studies on small pedestrians in traffic: make pictogram convergence PROFILE=camvid
pictogram:
  data: camvid
  count: 30
  size: 360
  level: 1
  budget: 64
  heights: [100]
convergence:
  data: camvid
  count: 6
  size: 256
  levels: [1, 3]
  fills: [inpaint, image-noise]
  max_samples: 256
