"""What each op takes in each opset, from Apple's op definitions. `signatures.py` reads this.

An unindented line names ops. Each line under it starts with the iOS version from which it holds,
and a later one replaces only the inputs that it lists, or drops one that it gives no type. An input
is written as

    [const] NAME[?|+|!|*]: TYPES [SHAPE] [>= LEAST]

- `?` marks an optional input, and `*` one that takes several tensors.
- `+` marks an optional input with a default. Apple's builder writes the default into the model,
  so Core ML may not know it. `!` marks such an input that Core ML was seen to require.
- TYPES are joined by `|`. `=x` is the type of `x`, and `{a b}` a string that is one of these.
  `int` and `flag` are a single int32 and a single bool.
- In SHAPE, a letter is a size that is the same wherever it occurs, `_` is any size, `rank` is the
  rank of the first input, and `...` is any number of axes. `[]` is a single number.
"""

TYPE_SETS = {
    "float": "fp16|fp32",
    "number": "fp16|fp32|int32",
    "plain": "fp16|fp32|int32|bool",
    "byte": "int8|uint8",
    "narrow": "int8|uint8|int16|uint16",
    "signed": "int8|int16|int32",
    "packed": "int4|uint4|int8|uint8|fp16|fp32",
    "palette": "uint1|uint2|uint3|uint4|uint6|uint8",
}

_CONV = """const strides!: int32 >= 1; const dilations!: int32 >= 1; const groups!: int >= 1;
        const pad!: int32 >= 0"""
_SLICE = """const begin_mask?: bool [rank]; const end_mask?: bool [rank];
        const squeeze_mask?: bool [rank]"""
_NARROW_BOUNDS = "begin: signed [rank]; end: =begin [rank]; const stride?: =begin [rank]"
_POOL = """x: float; const kernel_sizes: int32; const strides+: int32; const pad+: int32;
        const pad_type: {valid same custom}; const ceil_mode+: flag"""
_SAME_LOWER = "{valid same custom same_lower}"
_RECURRENT = """x: fp32 [_, _, _]; initial_h: =x [_, _]; const weight_ih: =x [_, _];
        const weight_hh: =x [_, _]; const bias?: =x [_]; const output_sequence+: flag;
        const activation+: string []"""
_SAMPLING = "{default align_corners strict_align_corners offset_corners unalign_corners}"
_SCATTER = """data: number; indices: int32; updates: =data;
        const mode+: {update add sub mul div max min}"""

# From iOS 17, batch_norm's epsilon is defined to have the type of its mean, but the converter
# writes fp32 beside fp16, and nobody reports a failure.
DEFINITIONS = f"""
acos asin atan atanh ceil cos cosh erf exp floor round sin sinh sqrt tan tanh
relu relu6 sigmoid silu softplus softsign
    15  x: float
abs exp2 sign square
    15  x: number
add sub mul real_div floor_div mod pow maximum minimum
equal not_equal greater greater_equal less less_equal
    15  x: number; y: =x
logical_and logical_or logical_xor
    15  x: bool; y: =x
logical_not
    15  x: bool
select
    15  cond: bool; a: plain; b: =a
cast
    15  x: plain; const dtype: {{fp16 fp32 int32 bool}}
    17  x: plain|narrow; const dtype: {{fp16 fp32 int32 bool int8 uint8 int16 uint16}}
threshold
    15  x: number; const alpha: =x []
clip
    15  x: float; const alpha: =x []; const beta: =x []
inverse
    15  x: float; const epsilon!: =x []
    17  const epsilon!: float []
log rsqrt
    15  x: float; const epsilon+: =x []
    17  const epsilon+: float []

elu leaky_relu thresholded_relu
    15  x: float; const alpha: =x []
    17  const alpha: float []
clamped_relu linear_activation scaled_tanh sigmoid_hard
    15  x: float; const alpha: =x []; const beta: =x []
    17  const alpha: float []; const beta: =alpha []
prelu
    15  x: float [_, c, _, ...]; const alpha: =x [c]
    17  const alpha: float [c]
softplus_parametric
    15  x: float [_, c, _, ...]; const alpha: =x [c]; const beta: =x [c]
    17  const alpha: float [c]; const beta: =alpha [c]
gelu
    15  x: float; const mode+: {{exact tanh_approximation sigmoid_approximation}}
softmax
    15  x: float; const axis+: int

conv
    15  x: float [_, _, _, ...]; weight: =x [o, _, _, ...]; const bias?: =x [o]; {_CONV};
        const pad_type+: {{valid same custom}}
    16  const pad_type+: {_SAME_LOWER}
    17  weight: float [o, _, _, ...]; bias?: =weight [o]
conv_transpose
    15  x: float [_, c, _, ...]; const weight: =x [c, _, _, ...]; const bias?: =x [_]; {_CONV};
        const pad_type+: {{valid same custom}}; const output_shape?: int32 [rank]
    17  weight: float [c, _, _, ...]; bias?: =weight [_]
linear
    15  x: number [..., i]; const weight: =x [o, i]; const bias+: =x [o]
    17  const weight: number [o, i]; const bias+: =weight [o]
matmul
    15  x: number [..., _]; y: =x [..., _]; const transpose_x+: flag; const transpose_y+: flag
    17  y: number [..., _]
einsum
    15  values*: =values; const equation: string []
scaled_dot_product_attention
    18  query: float [_, ..., _, e]; key: =query [_, ..., s, e]; value: =query [_, ..., s, _];
        attn_mask?: float|bool [..., s]

batch_norm
    15  x: float [_, c, ...]; const mean: =x [c]; const variance: =x [c]; const gamma?: =x [c];
        const beta?: =x [c]; const epsilon+: =x []
    17  const mean: float [c]; const variance: =mean [c]; const gamma?: =mean [c];
        const beta?: =mean [c]; const epsilon+: float []
instance_norm
    15  x: float [_, c, _, ...]; const gamma?: =x [c]; const beta?: =x [c]; const epsilon+: =x []
    17  const gamma?: float [c]; const beta?: =gamma [c]; const epsilon+: =gamma []
layer_norm
    15  x: float; const axes+: int32; const gamma?: =x; const beta?: =x; const epsilon+: =x []
    17  const gamma?: float; const beta?: =gamma; const epsilon+: =gamma []
l2_norm
    15  x: float [..., _, _, _]; const epsilon+: =x []
    17  const epsilon+: float []
local_response_norm
    15  x: float [_, _, _, ...]; const size: int >= 1; const alpha+: =x []; const beta+: =x [];
        const k+: =x []
    17  const alpha+: float []; const beta+: =alpha []; const k+: =alpha []

pad
    15  x: float; pad: int32; const mode+: {{constant reflect replicate}};
        const constant_val+: =x []
crop
    15  x: float [..., _, _, _]; const crop_height: int32 [2]; const crop_width: int32 [2]
max_pool l2_pool
    15  {_POOL}
    16  const pad_type: {_SAME_LOWER}
avg_pool
    15  {_POOL}; const exclude_padding_from_average+: flag
    16  const pad_type: {_SAME_LOWER}

reduce_sum reduce_mean reduce_prod reduce_max reduce_min reduce_l1_norm reduce_l2_norm
reduce_sum_square reduce_log_sum reduce_log_sum_exp
    15  x: number; const axes?: int32; const keep_dims+: flag
reduce_argmax reduce_argmin
    15  x: number; const axis+: int; const keep_dims+: flag
    17  const output_dtype+: {{int32 uint16}}
cumsum
    15  x: number; const axis+: int; const exclusive+: flag; const reverse+: flag
argsort
    15  x: number; const axis+: int; const ascending+: flag
topk
    15  x: number; const k+: int; const axis+: int; const ascending+: flag
    16  const sort+: flag; const return_indices+: flag
    17  x: number|narrow; const k+: signed []; const output_indices_dtype+: {{int32 uint16}}

identity
    15  x: any
transpose
    15  x: plain; const perm: int32 [rank]
    17  x: plain|narrow
expand_dims
    15  x: plain; const axes: int32
    17  x: plain|narrow
squeeze reverse
    15  x: plain; const axes?: int32
    17  x: plain|narrow
flatten2d
    15  x: plain; const axis+: int
reshape
    15  x: plain; shape: int32
    17  x: plain|narrow; shape: signed
reshape_like
    16  x: plain; ref_tensors*: any; begins*: int; ends*: int; end_masks*: flag
    17  x: plain|narrow
tile
    15  x: plain; reps: int32 [rank]
concat
    15  values*: =values; const axis: int; const interleave+: flag
stack
    15  values*: =values; const axis: int
split
    15  x: plain; const axis: int; const num_splits?: int; const split_sizes?: int32
slice_by_index
    15  x: plain; begin: int32 [rank]; end: int32 [rank]; const stride?: int32 [rank]; {_SLICE}
    17  x: plain|narrow; {_NARROW_BOUNDS}
slice_update
    18  x: plain|narrow; update: =x; {_NARROW_BOUNDS}; {_SLICE}
slice_by_size
    15  x: plain; begin: int32 [rank]; size: int32 [rank]
    17  x: plain|narrow; begin: signed [rank]; size: =begin [rank]
sliding_windows
    15  x: number; const axis: int; const size: int >= 1; const stride+: int >= 1
    17  x: plain|narrow
reverse_sequence
    15  x: plain; lengths: int32 [_]; const seq_axis+: int; const batch_axis+: int
    17  x: plain|narrow; lengths: signed [_]
band_part
    15  x: plain; const lower+: int; const upper+: int
depth_to_space space_to_depth
    15  x: float [_, _, _, _]; const block_size: int >= 1
pixel_shuffle
    15  x: float [_, _, _, _]; const upscale_factor: int >= 1
pixel_unshuffle
    16  x: float [_, _, _, _]; const downscale_factor: uint32 [] >= 1
space_to_batch
    15  x: float [_, _, _, _]; const block_shape: int32 [2] >= 1; const paddings: int32 [2, 2] >= 0
batch_to_space
    15  x: float [_, _, _, _]; const block_shape: int32 [2] >= 1; const crops: int32 [2, 2] >= 0

gather
    15  x: number; indices: int32; const axis+: int
    16  indices: int32|int16|uint16; const batch_dims+: int
    17  x: number|narrow; indices: int32|narrow; const validate_indices!: flag
gather_along_axis
    15  x: number; indices: int32; const axis+: int
    16  indices: int32|int16|uint16
    17  x: number|narrow; indices: int32|narrow; const validate_indices+: flag
gather_nd
    15  x: number; indices: int32
    16  indices: int32|int16|uint16; const batch_dims+: int
    17  x: number|narrow; indices: int32|narrow; const validate_indices+: flag
scatter scatter_along_axis
    15  {_SCATTER}; const axis+: int
    17  const validate_indices+: flag
scatter_nd
    15  {_SCATTER}
    17  const validate_indices+: flag

shape non_zero
    15  x: plain
fill
    15  shape: int32; const value+: plain []
fill_like
    16  ref_tensor: plain; const value+: plain []
range_1d
    15  start: number []; end: =start []; step: =start []
one_hot
    15  indices: int32; one_hot_vector_size: int; const axis+: int; const on_value+: plain [];
        const off_value+: =on_value []

upsample_nearest_neighbor
    15  x: float [..., _, _, _]; const scale_factor_height+: fp32|int32 [];
        const scale_factor_width+: =scale_factor_height []
upsample_bilinear
    15  x: float [..., _, _, _]; const scale_factor_height+: fp32|int32 [];
        const scale_factor_width+: =scale_factor_height []; const align_corners+: flag
    16  const half_pixel_centers?: flag
resize_nearest_neighbor
    15  x: float [..., _, _, _]; const target_size_height: int; const target_size_width: int
resize_bilinear
    15  x: float [..., _, _, _]; const target_size_height+: int; const target_size_width+: int;
        const sampling_mode+: {_SAMPLING}
resize
    17  x: number; shape: int16|uint16|int32|uint32 [_]; const resized_dims: uint32 [];
        const interpolation_mode+: {{linear nearest_neighbor}}; const sampling_mode+: {_SAMPLING}
resample
    15  x: float [b, _, _, _]; coordinates: fp32|int32 [b, _, _, 2]; const align_corners: flag;
        const sampling_mode: {{bilinear nearest}}; const padding_value: =x [];
        const padding_mode: {{constant border reflection symmetric}};
        const coordinates_mode: {{unnormalized normalized_minus_one_to_one normalized_zero_to_one}}
    16  coordinates: number [b, _, _, 2]
    17  coordinates: number|narrow [b, _, _, 2]
affine
    15  x: float [_, _, _, _]; transform_matrix: =x [_, 6]; const output_height: int >= 1;
        const output_width: int >= 1; const sampling_mode: {{bilinear}}; const align_corners: flag;
        const padding_mode: {{constant}}; const padding_value: =x [];
        const coordinates_mode: {{normalized_minus_one_to_one}}

rnn
    15  {_RECURRENT}; const direction+: {{forward reverse}}
    17  x: float [_, _, _]
gru
    15  {_RECURRENT}; const direction+: {{forward reverse}}; const recurrent_activation+: string []
    17  x: float [_, _, _]
    18  const reset_after?: flag; const input_bias?: =x [_]
lstm
    15  {_RECURRENT}; initial_c: =x [_, _]; const peephole?: =x [_]; const clip?: =x [];
        const weight_ih_back?: =x [_, _]; const weight_hh_back?: =x [_, _];
        const bias_back?: =x [_]; const peephole_back?: =x [_];
        const direction+: {{forward reverse bidirectional}};
        const recurrent_activation+: string []; const cell_activation+: string []
    17  x: float [_, _, _]

cond
    15  pred: flag
while_loop
    15  loop_vars*: any
make_list
    15  init_length+: int >= 0; const dynamic_length+: flag; elem_shape*: any;
        const dtype+: {{fp16 fp32 int32 bool}}
list_length
    15  ls: list
list_read
    15  ls: list; index: int
list_write
    15  ls: list; index: int; value: plain
list_gather
    15  ls: list; indices: int32 [_]
list_scatter
    15  ls: list; indices: int32 [n]; value: plain [n, ...]
classify
    15  probabilities: fp32; const classes: list
read_state
    18  input: state
write_state
    18  input: state; data: fp16

quantize
    17  input: float; const scale: =input; const zero_point?: byte; const axis?: int;
        const output_dtype: {{int8 uint8}}
dequantize
    17  input: byte; const scale: float; const zero_point?: =input; const axis?: int
constexpr_affine_dequantize
    16  const quantized_data: byte; const zero_point: byte|fp32; const scale: float; const axis: int
constexpr_cast
    16  const source_val: fp16; const output_dtype: {{fp32}}
constexpr_blockwise_shift_scale
    18  const data: packed [..., _]; const scale: float; const offset?: packed
constexpr_sparse_blockwise_shift_scale
    18  const data_mask: uint1 [..., _]; const nonzero_data: packed [_]; const scale: float;
        const offset?: packed
constexpr_lut_to_dense
    16  const indices: uint8 [_]; const lut: float|byte [_]; const shape: uint32 [_]
    18  const indices: palette [..., _]; const lut: float|byte; const vector_axis?: int; shape:
constexpr_lut_to_sparse
    18  const indices_mask: uint1 [..., _]; const indices_nonzero_data: palette [_];
        const lut: float|byte; const vector_axis?: int
constexpr_sparse_to_dense
    16  const nonzero_data: float|byte [_]; const mask: uint8 [_]; const shape: uint32 [_]
    18  const nonzero_data: packed [_]; const mask: uint1 [..., _]; shape:
"""
