// Interpolation, and convolutions that keep or grow a size, against PyTorch. After a change here, run ops.py.
#include "tests/support/pytorch.hpp"

namespace spool::test {

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: interpolation") {
  using Mode = InterpolateMode;
  AGREES("F.interpolate(images, scale_factor=2)", interpolate(images, {.scale_factor = 2}));
  AGREES("F.interpolate(images, scale_factor=(2.1, 0.7))", interpolate(images, {.scale_factor = {2.1, 0.7}}));
  AGREES("F.interpolate(images, (6, 5))", interpolate(images, {.size = {6, 5}}));
  AGREES("F.interpolate(cube, 7)", interpolate(cube, {.size = 7}));
  AGREES("F.interpolate(cube, scale_factor=1.7, mode='linear')",
         interpolate(cube, {.scale_factor = 1.7, .mode = Mode::linear}));
  AGREES("F.interpolate(images, scale_factor=(1.5, 2.5), mode='bilinear')",
         interpolate(images, {.scale_factor = {1.5, 2.5}, .mode = Mode::bilinear}));
  AGREES("F.interpolate(images, scale_factor=(1.1, 0.5), mode='bilinear')",
         interpolate(images, {.scale_factor = {1.1, 0.5}, .mode = Mode::bilinear}));
  AGREES("F.interpolate(images, (1, 8), mode='bilinear', align_corners=True)",
         interpolate(images, {.size = {1, 8}, .mode = Mode::bilinear, .align_corners = true}));
  AGREES("F.interpolate(images, scale_factor=(1.1, 1.5), mode='bicubic')",
         interpolate(images, {.scale_factor = {1.1, 1.5}, .mode = Mode::bicubic}));
  AGREES("F.interpolate(images, scale_factor=(1.8, 0.7), mode='bicubic', align_corners=True)",
         interpolate(images, {.scale_factor = {1.8, 0.7}, .mode = Mode::bicubic, .align_corners = true}));
  AGREES("F.interpolate(images[None], 3, mode='trilinear')",
         interpolate(unsqueeze(images, 0), {.size = 3, .mode = Mode::trilinear}));
  BOTH_REFUSE("F.interpolate(images)", interpolate(images, {}));
  BOTH_REFUSE("F.interpolate(images, 2, 2.0)", interpolate(images, {.size = 2, .scale_factor = 2}));
  BOTH_REFUSE("F.interpolate(images, scale_factor=0.1)", interpolate(images, {.scale_factor = 0.1}));
  BOTH_REFUSE("F.interpolate(images, 2, align_corners=True)",
              interpolate(images, {.size = 2, .align_corners = true}));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: padding by name, and conv_transpose1d") {
  AGREES("F.conv2d(images, filters, biases, padding='same')",
         conv2d(images, filters, biases, {.padding = "same"}));
  AGREES("F.conv2d(images, filters, padding='valid')", conv2d(images, filters, {}, {.padding = "valid"}));
  AGREES("F.conv2d(images, filters.mT, padding='same', dilation=(2, 3))",
         conv2d(images, transpose(filters, 2, 3), {}, {.padding = "same", .dilation = {2, 3}}));
  AGREES("F.conv2d(images, filters, padding='same')",
         conv2d(flatten(images, 1), filters, {}, {.padding = "same", .image_size = {4, 5}}));
  AGREES("F.conv1d(images[0, :, :3], cube, padding='same')",
         conv1d(slice(select(images, 0, 0), 1, 0, 3), cube, {}, {.padding = same_padding}));
  AGREES("F.conv_transpose1d(x, cube, row, 2, 1, 1, dilation=2)",
         conv_transpose1d(x, cube, row, {.stride = 2, .padding = 1, .output_padding = 1, .dilation = 2}));
  AGREES("F.conv_transpose1d(filters[0], cube, groups=2)",
         conv_transpose1d(select(filters, 0, 0), cube, {}, {.groups = 2}));
  BOTH_REFUSE("F.conv2d(images, filters, stride=2, padding='same')",
              conv2d(images, filters, {}, {.stride = 2, .padding = "same"}));
  BOTH_REFUSE("F.conv2d(images, filters, padding='full')", conv2d(images, filters, {}, {.padding = "full"}));
}

}  // namespace spool::test
