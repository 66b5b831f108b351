// Products, convolutions, pooling and attention against PyTorch. After a change here, run ops.py.
#include "tests/support/pytorch.hpp"

namespace spool::test {

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: products") {
  AGREES("torch.matmul(x, cube)", matmul(x, cube));
  AGREES("torch.matmul(cube, matrix)", matmul(cube, matrix));
  AGREES("torch.matmul(cube, cube.mT)", matmul(cube, transpose(cube, 1, 2)));
  AGREES("torch.matmul(filters, cube)", matmul(filters, cube));
  AGREES("torch.matmul(row, cube)", matmul(row, cube));
  AGREES("torch.matmul(filters, row)", matmul(filters, row));
  AGREES("torch.matmul(row, row)", matmul(row, row));
  AGREES("torch.matmul(none.T, none)", matmul(transpose(none, 0, 1), none));
  AGREES("F.linear(matrix, x, biases)", linear(matrix, x, biases));
  AGREES("F.linear(filters, matrix)", linear(filters, matrix));
  AGREES("F.linear(row, x, biases)", linear(row, x, biases));
  AGREES("F.linear(none, x, biases)", linear(none, x, biases));
  AGREES("torch.dot(row, scales)", dot(row, scales));
  AGREES("torch.outer(row, biases)", outer(row, biases));
  BOTH_REFUSE("torch.matmul(x, y)", matmul(x, y));
  BOTH_REFUSE("torch.matmul(scalar, row)", matmul(scalar, row));
  BOTH_REFUSE("F.linear(x, y, row)", linear(x, y, row));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: convolutions") {
  AGREES("F.conv2d(images, filters, biases)", conv2d(images, filters, biases));
  AGREES("F.conv2d(images[0], filters)", conv2d(select(images, 0, 0), filters));
  AGREES("F.conv2d(images, filters, biases, (2, 1), (1, 2), (3, 2))",
         conv2d(images, filters, biases, {.stride = {2, 1}, .padding = {1, 2}, .dilation = {3, 2}}));
  AGREES("F.conv2d(images, filters.view(4, 1, 2, 3), stride=2, padding=1, groups=2)",
         conv2d(images, reshape(filters, {4, 1, 2, 3}), {}, {.stride = 2, .padding = 1, .groups = 2}));
  AGREES("F.conv2d(images[:0], filters, biases)", conv2d(slice(images, 0, 0, 0), filters, biases));
  AGREES("F.conv1d(images[0], filters.view(2, 4, 3), biases)",
         conv1d(select(images, 0, 0), reshape(filters, {2, 4, 3}), biases));
  AGREES("F.conv1d(cube, x.view(3, 1, 2), row, 2, 1, 2, 3)",
         conv1d(cube, reshape(x, {3, 1, 2}), row, {2, 1, 2, 3}));
  AGREES("F.conv_transpose2d(images, filters, biases)", conv_transpose2d(images, filters, biases));
  AGREES("F.conv_transpose2d(images, filters, None, 2, (3, 4), (1, 0), 2, (1, 2))",
         conv_transpose2d(images, filters, {}, {2, {3, 4}, {1, 0}, 2, {1, 2}}));
  AGREES("F.conv_transpose2d(images, filters, padding=2, output_padding=1, dilation=2)",
         conv_transpose2d(images, filters, {}, {.padding = 2, .output_padding = 1, .dilation = 2}));
  BOTH_REFUSE("F.conv2d(images, filters, dilation=3)", conv2d(images, filters, {}, {.dilation = 3}));
  BOTH_REFUSE("F.conv2d(images, filters, groups=2)", conv2d(images, filters, {}, {.groups = 2}));
  BOTH_REFUSE("F.conv_transpose2d(images, filters, output_padding=1)",
              conv_transpose2d(images, filters, {}, {.output_padding = 1}));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: pooling") {
  AGREES("F.max_pool2d(images, 2)", max_pool2d(images, 2));
  AGREES("F.max_pool2d(images.clamp(-0.5, 0.5), 3, 1, 1)", max_pool2d(clamp(images, -0.5, 0.5), 3, {1, 1}));
  AGREES("F.max_pool2d(images, (3, 2), ceil_mode=True)", max_pool2d(images, {3, 2}, {.ceil_mode = true}));
  AGREES("F.max_pool2d(images, 2, 2, 1, ceil_mode=True)", max_pool2d(images, 2, {2, 1, 1, true}));
  AGREES("F.max_pool2d(cube, 2, 1, dilation=2)", max_pool2d(cube, 2, {.stride = 1, .dilation = 2}));
  AGREES("F.max_pool1d(ties, 2, 1, 1)", max_pool1d(ties, 2, {1, 1}));
  AGREES("F.max_pool1d(cube, 3, ceil_mode=True)", max_pool1d(cube, 3, {.ceil_mode = true}));
  AGREES("F.avg_pool2d(images, 2)", avg_pool2d(images, 2));
  AGREES("F.avg_pool2d(images, 3, 2, 1, True)", avg_pool2d(images, 3, {2, 1, true}));
  AGREES("F.avg_pool2d(images, 3, 2, 1, True, False)", avg_pool2d(images, 3, {2, 1, true, false}));
  AGREES("F.avg_pool1d(cube, 3, 2, 1)", avg_pool1d(cube, 3, {2, 1}));
  AGREES("F.avg_pool1d(x, 2, ceil_mode=True)", avg_pool1d(x, 2, {.ceil_mode = true}));
  AGREES("F.adaptive_avg_pool2d(images, 1)", adaptive_avg_pool2d(images, 1));
  AGREES("F.adaptive_avg_pool2d(images, (3, 7))", adaptive_avg_pool2d(images, {3, 7}));
  AGREES("F.adaptive_avg_pool1d(cube, 3)", adaptive_avg_pool1d(cube, 3));
  BOTH_REFUSE("F.max_pool2d(images, 5)", max_pool2d(images, 5));
  BOTH_REFUSE("F.max_pool2d(images, 2, padding=2)", max_pool2d(images, 2, {.padding = 2}));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: attention") {
  AGREES("F.scaled_dot_product_attention(x, matrix, matrix * 2)",
         scaled_dot_product_attention(x, matrix, matrix * 2));
  AGREES("F.scaled_dot_product_attention(filters, y, x)", scaled_dot_product_attention(filters, y, x));
  AGREES("F.scaled_dot_product_attention(cube, cube * 2, cube.sin(), scale=0.3)",
         scaled_dot_product_attention(cube, cube * 2, sin(cube), {.scale = 0.3}));
  AGREES("F.scaled_dot_product_attention(x, matrix, matrix, is_causal=True)",
         scaled_dot_product_attention(x, matrix, matrix, {.is_causal = true}));
  AGREES("F.scaled_dot_product_attention(matrix, x, y, is_causal=True)",
         scaled_dot_product_attention(matrix, x, y, {.is_causal = true}));
  AGREES("F.scaled_dot_product_attention(cube[:, :2], cube, cube, mask)",
         scaled_dot_product_attention(slice(cube, 1, 0, 2), cube, cube, {.attn_mask = mask}));
  AGREES("F.scaled_dot_product_attention(cube[:, :2], cube, cube, x + holes)",
         scaled_dot_product_attention(slice(cube, 1, 0, 2), cube, cube, {.attn_mask = x + holes}));
  BOTH_REFUSE("F.scaled_dot_product_attention(x, cube, cube)", scaled_dot_product_attention(x, cube, cube));
}

}  // namespace spool::test
