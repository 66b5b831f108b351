// Ops that make, move and pick elements, against PyTorch. After a change here, run ops.py.
#include "tests/support/pytorch.hpp"

namespace spool::test {

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: new tensors") {
  AGREES("torch.arange(4)", arange(4));
  AGREES("torch.arange(2.5)", arange(2.5));
  AGREES("torch.arange(5, -2, -3)", arange(5, -2, -3));
  AGREES("torch.arange(0, 1, 0.1)", arange(0, 1, 0.1));
  AGREES("torch.arange(0.1, 0.4, 0.1)", arange(0.1, 0.4, 0.1));
  AGREES("torch.arange(3, 3)", arange(3, 3));
  AGREES("torch.linspace(-1, 2, 5)", linspace(-1, 2, 5));
  AGREES("torch.linspace(3, 9, 1)", linspace(3, 9, 1));
  AGREES("torch.eye(3)", eye(3));
  AGREES("torch.full((2,), 1.5)", full({2}, 1.5));
  AGREES("torch.zeros_like(x)", zeros_like(x));
  AGREES("torch.ones_like(mask)", ones_like(mask));
  AGREES("torch.full_like(ints, 2.7)", full_like(ints, 2.7));
  BOTH_REFUSE("torch.arange(0, 3, 0)", arange(0, 3, 0));
  BOTH_REFUSE("torch.arange(0, 3, -1)", arange(0, 3, -1));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: views and joins") {
  AGREES("cube.reshape(4, -1)", reshape(cube, {4, -1}));
  AGREES("cube.permute(2, 0, -2).flatten(1)", flatten(permute(cube, {2, 0, -2}), 1));
  AGREES("torch.flatten(cube, 0, 1)", flatten(cube, 0, 1));
  AGREES("torch.flatten(scalar)", flatten(scalar));
  AGREES("torch.transpose(cube, 0, -1)", transpose(cube, 0, -1));
  AGREES("torch.transpose(scalar, 0, -1)", transpose(scalar, 0, -1));
  AGREES("torch.squeeze(column)", squeeze(column));
  AGREES("torch.squeeze(column, 0)", squeeze(column, 0));
  AGREES("torch.unsqueeze(x, -1)", unsqueeze(x, -1));
  AGREES("torch.unsqueeze(x, 2)", unsqueeze(x, 2));
  AGREES("column.expand(2, -1, 3)", expand(column, {2, -1, 3}));
  AGREES("cube[:, :, 1:99:2]", slice(cube, 2, 1, 99, 2));
  AGREES("cube[:, -2:-1]", slice(cube, 1, -2, -1));
  AGREES("cube[:, 2:1]", slice(cube, 1, 2, 1));
  AGREES("torch.select(cube, 1, -1)", select(cube, 1, -1));
  AGREES("torch.split(cube, 3, 2)[1]", split(cube, 3, 2)[1]);
  AGREES("torch.split(cube, [1, 0, 2], 1)[2]", split(cube, {1, 0, 2}, 1)[2]);
  AGREES("torch.chunk(kinks, 5)[-1]", chunk(kinks, 5).back());
  AGREES("torch.stack(torch.unbind(cube, 1), -1)", stack(unbind(cube, 1), -1));
  AGREES("torch.cat([x, none, matrix, x])", cat({x, none, matrix, x}));
  AGREES("torch.cat([x, column, ints], -1)", cat({x, column, ints}, -1));
  AGREES("torch.cat([row[:0], x], 1)", cat({slice(row, 0, 0, 0), x}, 1));
  AGREES("torch.stack([x, y], 1)", stack({x, y}, 1));
  AGREES("torch.stack([scalar, scalar * 2])", stack({scalar, scalar * 2}));
  AGREES("x.clone().copy_(row)", x.clone().copy_(row));
  AGREES("x.clone().fill_(2) + y", x.clone().fill_(2) + y);
  BOTH_REFUSE("x.reshape(4, -1)", reshape(x, {4, -1}));
  BOTH_REFUSE("none.reshape(0, -1)", reshape(none, {0, -1}));
  BOTH_REFUSE("x.permute(0, 0)", permute(x, {0, 0}));
  BOTH_REFUSE("x.expand(4, 3)", expand(x, {4, 3}));
  BOTH_REFUSE("torch.select(x, 0, 2)", select(x, 0, 2));
  BOTH_REFUSE("torch.cat([scalar, scalar])", cat({scalar, scalar}));
  BOTH_REFUSE("torch.stack([x, matrix])", stack({x, matrix}));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: padding") {
  AGREES("F.pad(x, (1, 2))", pad(x, {1, 2}));
  AGREES("F.pad(cube, (-1, 1, 1, -2), value=1.5)", pad(cube, {-1, 1, 1, -2}, {.value = 1.5}));
  AGREES("F.pad(cube, (3, 1), 'reflect')", pad(cube, {3, 1}, {.mode = PadMode::reflect}));
  AGREES("F.pad(cube, (-1, 2, 1, 0), 'reflect')", pad(cube, {-1, 2, 1, 0}, {.mode = PadMode::reflect}));
  AGREES("F.pad(cube, (5, -1, 0, 1), 'replicate')", pad(cube, {5, -1, 0, 1}, {.mode = PadMode::replicate}));
  AGREES("F.pad(cube, (4, 1), 'circular')", pad(cube, {4, 1}, {.mode = PadMode::circular}));
  AGREES("F.pad(cube, (-1, 2), 'circular')", pad(cube, {-1, 2}, {.mode = PadMode::circular}));
  BOTH_REFUSE("F.pad(cube, (4, 0), 'reflect')", pad(cube, {4, 0}, {.mode = PadMode::reflect}));
  BOTH_REFUSE("F.pad(x, (1,))", pad(x, {1}));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: indexing") {
  AGREES("matrix[places]", gather(matrix, places));
  AGREES("x[:, places]", gather(x, places, -1));
  AGREES("cube.index_add(1, labels * 0, cube[:, 1:])",
         spread_for_gather(cube, slice(cube, 1, 1, 3), labels * 0, 1));
  AGREES("matrix.index_copy(0, labels, x)", spread(matrix, x, 0, labels, arange(2)));
  AGREES("torch.index_select(cube, 2, labels)", index_select(cube, 2, labels));
  AGREES("torch.index_select(x, 1, labels[0])", index_select(x, 1, select(labels, 0, 0)));
  AGREES("torch.take_along_dim(x, places, 1)", take_along_dim(x, places, 1));
  AGREES("torch.take_along_dim(x, places[:1], 1)", take_along_dim(x, slice(places, 0, 0, 1), 1));
  AGREES("torch.take_along_dim(cube, places)", take_along_dim(cube, places));
  AGREES("torch.scatter_add(x, 1, places, cube[:, 0])", scatter_add(x, 1, places, select(cube, 1, 0)));
  AGREES("torch.stack(torch.unravel_index(places * 5, (2, 3, 2)))",
         stack(unravel_index(places * 5, {2, 3, 2})));
  AGREES_EAGERLY("torch.nonzero(wild)", nonzero(wild));
  AGREES_EAGERLY("torch.nonzero(cube > 0)", nonzero(cube > 0));
  AGREES_EAGERLY("torch.nonzero(scalar)", nonzero(scalar));
  AGREES("torch.nonzero_static(ties, size=5)", nonzero(ties, {.size = 5}));
  AGREES_EAGERLY("torch.masked_select(row, mask)", masked_select(row, mask));
  BOTH_REFUSE("torch.index_select(x, 0, labels)", index_select(x, 0, labels));
  BOTH_REFUSE("torch.index_select(x, 0, x)", index_select(x, 0, x));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: embeddings") {
  AGREES("F.embedding(places, matrix)", embedding(matrix, places));
  AGREES("F.embedding(places, matrix, padding_idx=-2)", embedding(matrix, places, {.padding_idx = -2}));
  AGREES("F.embedding(places, matrix, 1, sparse=True)", embedding(matrix, places, {1, true}));
  AGREES("F.embedding_bag(places, matrix)", embedding_bag(matrix, places));
  AGREES("F.embedding_bag(places, matrix, padding_idx=1)", embedding_bag(matrix, places, {.padding_idx = 1}));
  AGREES("F.embedding_bag(places, matrix, mode='max', padding_idx=2)",
         embedding_bag(matrix, places, {.mode = BagMode::max, .padding_idx = 2}));
  AGREES("F.embedding_bag(places, matrix, mode='sum', per_sample_weights=cube[:, 0])",
         embedding_bag(matrix, places, {.mode = BagMode::sum, .per_sample_weights = select(cube, 1, 0)}));
  AGREES("F.embedding_bag(places.flatten(), matrix, torch.tensor([0, 3, 3]), sparse=True)",
         embedding_bag(matrix, flatten(places), tensor({0, 3, 3}), {.sparse_grad = true}));
  AGREES("F.embedding_bag(places.flatten(), matrix, torch.tensor([0, 3, 8]), include_last_offset=True)",
         embedding_bag(matrix, flatten(places), tensor({0, 3, 8}), {.include_last_offset = true}));
  BOTH_REFUSE("F.embedding(places, x)", embedding(x, places));
}

}  // namespace spool::test
