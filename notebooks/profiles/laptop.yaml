# Penn-Fudan, GTSRB and GTSDB on two cores. Photos of people in these figures are the embedded ones.
# bfloat16 is quick only on processors that have it; elsewhere, set float32.
masking: {size: null}
relevance_maps: {people: [camera], size: 256, samples: 512}
interactions: {size: 320, budget: 192}
pictogram:
  data: penn_fudan
  count: 100
  segmenter: bodypix
  margin: 0.03
  size: 256
  precision: bfloat16
  level: 1
  budget: 64
  heights: [300]
  compared: 30
convergence:
  data: penn_fudan
  count: 10
  segmenter: bodypix
  margin: 0.03
  size: 192
  precision: bfloat16
  levels: [1, 3]
  fills: [inpaint, image-noise]
  max_samples: 512
finetuning:
  data: gtsrb
  recipe: {epochs: 3.8, focus: 0.5}
  precision: bfloat16
cam_methods: {budget: 256}
gtsrb_metrics: {data: gtsrb, count: null, cam: {precision: bfloat16}}
scenes: {data: gtsrb, count: 6}
sign_or_background: {data: gtsrb, count: 400}
