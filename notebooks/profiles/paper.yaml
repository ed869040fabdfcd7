# The sources' own sizes and settings, for a GPU. Without EuroCity Persons, set data: penn_fudan.
masking: {size: null, segmenter: bodypix}
relevance_maps: {size: null, segmenter: bodypix, margin: 0, match: dice, samples: 2048}
interactions: {size: null, segmenter: bodypix, level: 1, budget: 512}
pictogram:
  data: eurocity
  count: 100
  size: null
  level: 1
  segmenter: bodypix
  margin: 0
  match: dice
  method: beta
  budget: 2048
  heights: [600]
convergence:
  data: eurocity
  count: 100
  size: null
  levels: [1, 3]
  fills: [inpaint, image-noise]
  methods: [kernel, kernel-with-replacement, beta, auto]
  max_samples: 4096
  segmenter: bodypix
  margin: 0
  match: dice
finetuning:
  data: gtsrb
  # The text gives no learning rate, angle or crop range; those three are ours.
  recipe: &recipe
    size: 224
    epochs: 10
    batch_size: 128
    learning_rate: 0.0001
    head_learning_rate: 0.0001
    one_cycle: false
    label_smoothing: 0
    balance: 0
    flip: true
    rotation: 15
    zoom: [1, 1.4]
    distort: false
    validation: 0.2
    split_by_track: false
cam_methods: {budget: 2048}
gtsrb_metrics: {data: gtsrb, recipe: *recipe, count: null, curves: 1000, cam: {variant: elementwise}}
scenes: {data: gtsrb, recipe: *recipe}
sign_or_background: {data: gtsrb, recipe: *recipe, count: null}
classifier_audit: {data: gtsrb, recipe: *recipe, count: null, per_class: 64}
detector_audit: {data: eurocity, size: null, photos: false}
map_ranking:
  model: swin_tiny_patch4_window7_224.ms_in1k
  pictures: imagenet_sample
  count: 100
  maps: [auto, shapley, gradcam++, xgradcam, layercam, finercam, eigencam, scorecam, ablationcam,
    balanced-gradients, integrated-gradients, occlusion, rise]
  data: eurocity
  people: 100
  size: null
  detector_maps: [auto, odam, occlusion, d-rise]
