"""The namespaces of neural networks."""

from samediff.graph.namespace import Namespace
from samediff.ops.arranging import padding
from samediff.ops.elementwise import activations, rectifiers
from samediff.ops.networks import (
    attention,
    batch_normalization,
    ctc,
    distance_losses,
    layer_norms,
    layers,
    losses,
    recurrent,
    recurrent_cells,
)
from samediff.ops.reducing import sorting
from samediff.ops.spatial import (
    convolutions,
    image_boxes,
    image_colours,
    image_resizing,
    neighbourhoods,
    pooling,
    space_blocks,
    transposed_convolutions,
)
from samediff.ops.stochastic import regularizers


class NN(Namespace, written_as="sd.nn"):
    """``sd.nn``: activations and layers."""

    batch_norm = batch_normalization.batch_norm
    crelu = rectifiers.crelu
    dense = layers.dense
    dot_product_attention = attention.dot_product_attention
    dropout = regularizers.dropout
    elu = rectifiers.elu
    gelu = activations.gelu
    group_norm = layer_norms.group_norm
    hard_sigmoid = rectifiers.hard_sigmoid
    hard_swish = rectifiers.hard_swish
    hard_tanh = rectifiers.hard_tanh
    instance_norm = layer_norms.instance_norm
    layer_norm = layer_norms.layer_norm
    leaky_relu = rectifiers.leaky_relu
    linear = layers.linear
    log_sigmoid = rectifiers.log_sigmoid
    log_softmax = activations.log_softmax
    mish = rectifiers.mish
    multi_head_attention = attention.multi_head_attention
    pad = padding.pad
    prelu = rectifiers.prelu
    rational_tanh = activations.rational_tanh
    rectified_tanh = rectifiers.rectified_tanh
    relu = activations.relu
    relu6 = rectifiers.relu6
    rms_norm = layer_norms.rms_norm
    selu = rectifiers.selu
    sigmoid = activations.sigmoid
    softmax = activations.softmax
    softplus = activations.softplus
    softsign = activations.softsign
    swish = rectifiers.swish
    tanh = activations.tanh
    top_k = sorting.top_k


class CNN(Namespace, written_as="sd.cnn"):
    """``sd.cnn``: convolution and pooling."""

    avg_pool1d = pooling.avg_pool1d
    avg_pool2d = pooling.avg_pool2d
    avg_pool3d = pooling.avg_pool3d
    batch_to_space = space_blocks.batch_to_space
    col2im = neighbourhoods.col2im
    conv1d = convolutions.conv1d
    conv2d = convolutions.conv2d
    conv3d = convolutions.conv3d
    conv_transpose1d = transposed_convolutions.conv_transpose1d
    conv_transpose2d = transposed_convolutions.conv_transpose2d
    conv_transpose3d = transposed_convolutions.conv_transpose3d
    depth_to_space = space_blocks.depth_to_space
    dilation2d = neighbourhoods.dilation2d
    im2col = neighbourhoods.im2col
    local_response_norm = neighbourhoods.local_response_norm
    max_pool1d = pooling.max_pool1d
    max_pool2d = pooling.max_pool2d
    max_pool3d = pooling.max_pool3d
    max_pool_with_argmax = pooling.max_pool_with_argmax
    space_to_batch = space_blocks.space_to_batch
    space_to_depth = space_blocks.space_to_depth
    upsample = space_blocks.upsample


class RNN(Namespace, written_as="sd.rnn"):
    """``sd.rnn``: recurrent layers."""

    bidirectional_gru = recurrent.bidirectional_gru
    bidirectional_lstm = recurrent.bidirectional_lstm
    gru = recurrent.gru
    gru_cell = recurrent_cells.gru_cell
    lstm = recurrent.lstm
    lstm_cell = recurrent_cells.lstm_cell
    sru = recurrent.sru
    sru_cell = recurrent_cells.sru_cell


class Loss(Namespace, written_as="sd.loss"):
    """``sd.loss``: losses, each the mean by default."""

    absolute_difference = distance_losses.absolute_difference
    cosine_distance = distance_losses.cosine_distance
    ctc_loss = ctc.ctc_loss
    hinge_loss = distance_losses.hinge_loss
    huber_loss = distance_losses.huber_loss
    kl_divergence = losses.kl_divergence
    l2_loss = distance_losses.l2_loss
    log_loss = losses.log_loss
    log_poisson = losses.log_poisson
    mean_pairwise_squared_error = distance_losses.mean_pairwise_squared_error
    mean_squared_error = distance_losses.mean_squared_error
    sigmoid_cross_entropy = losses.sigmoid_cross_entropy
    softmax_cross_entropy = losses.softmax_cross_entropy
    sparse_softmax_cross_entropy = losses.sparse_softmax_cross_entropy


class Image(Namespace, written_as="sd.image"):
    """``sd.image``: resizing, cropping, colours and boxes."""

    adjust_contrast = image_colours.adjust_contrast
    adjust_hue = image_colours.adjust_hue
    adjust_saturation = image_colours.adjust_saturation
    crop_and_resize = image_boxes.crop_and_resize
    extract_patches = neighbourhoods.extract_patches
    hsv_to_rgb = image_colours.hsv_to_rgb
    non_max_suppression = image_boxes.non_max_suppression
    random_crop = regularizers.random_crop
    resize = image_resizing.resize
    rgb_to_hsv = image_colours.rgb_to_hsv
    rgb_to_yiq = image_colours.rgb_to_yiq
    rgb_to_yuv = image_colours.rgb_to_yuv
    yiq_to_rgb = image_colours.yiq_to_rgb
    yuv_to_rgb = image_colours.yuv_to_rgb
