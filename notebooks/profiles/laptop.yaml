# Penn-Fudan, GTSRB and GTSDB on two cores. Photos of people in these figures are the embedded ones.
# GTSRB runs in bfloat16, which is quick only on processors that have it; elsewhere, set float32.
masking: {size: null}
relevance_maps: {people: [camera], size: 256, samples: 512}
interactions: {size: 320, budget: 192}
pictogram:
  data: penn_fudan
  count: 100
  size: 256
  level: 1
  budget: 64
  heights: [300]
  compared: 30
convergence:
  data: penn_fudan
  count: 10
  size: 192
  levels: [1, 3]
  fills: [inpaint, image-noise]
  max_samples: 512
detector_audit: {data: camvid, size: null, photos: false}
finetuning:
  data: gtsrb
  recipe: &recipe {size: 128, epochs: 3.4, focus: 0.5}
  precision: bfloat16
cam_methods: {budget: 256}
map_ranking:
  model: swin_tiny_patch4_window7_224.ms_in1k
  pictures: imagenet_sample
  count: 10
  maps: [auto, shapley, gradcam++, layercam, finercam, eigencam, ablationcam, balanced-gradients]
  data: penn_fudan
  people: 6
  size: 192
  detector_maps: [auto, odam, occlusion]
gtsrb_metrics: {data: gtsrb, recipe: *recipe, count: null, curves: 200, cam: {precision: bfloat16}}
scenes: {data: gtsrb, recipe: *recipe, count: 6}
sign_or_background: {data: gtsrb, recipe: *recipe, count: 400}
classifier_audit: {data: gtsrb, recipe: *recipe, count: null, per_class: 16, precision: bfloat16}
