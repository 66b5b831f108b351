// Members of Tensor, and Python's brackets, against PyTorch. After a change here, run ops.py.
#include "tests/support/pytorch.hpp"

namespace spool::test {

using indexing::Ellipsis;
using indexing::None;
using indexing::Slice;

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: members") {
  AGREES("cube.sum(1).mean(0).relu()", cube.sum(1).mean(0).relu());
  AGREES("cube.view(4, -1).t()", cube.view({4, -1}).t());
  AGREES("cube.transpose(0, 1)[1][-1]", cube.transpose(0, 1)[1][-1]);
  AGREES("x.matmul(matrix.t()).softmax(1).log().sub(column).pow(2).std(0)",
         x.matmul(matrix.t()).softmax(1).log().sub(column).pow(2).std(0));
  AGREES("x.max(1).values.add(x.argmin(1)).clamp(0, 2)", x.max(1).values.add(x.argmin(1)).clamp(0, 2));
  AGREES("x.gather(1, places)", x.gather(1, places));
  AGREES("cube[0].gather(0, places[:1, :2])", cube[0].gather(0, places.slice(0, 0, 1).slice(1, 0, 2)));
  BOTH_REFUSE("x.t().view(6)", x.t().view({6}));
  BOTH_REFUSE("cube.t()", cube.t());
  BOTH_REFUSE("x[2]", x[2]);
  BOTH_REFUSE("x[:1].gather(1, places)", x.slice(0, 0, 1).gather(1, places));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: index") {
  AGREES("cube[:, 1:, None, ::2]", cube.index({Slice(), Slice(1, None), None, Slice(None, None, 2)}));
  AGREES("cube[-1, ..., :-1]", cube.index({-1, Ellipsis, Slice(None, -1)}));
  AGREES("cube[..., places - 3]", cube.index({Ellipsis, places - 3}));
  AGREES("matrix[places]", matrix[places]);
  AGREES("cube[:, labels[:, None], places]", cube.index({Slice(), labels.unsqueeze(1), places}));
  AGREES("cube[labels - 1, :, labels]", cube.index({labels - 1, Slice(), labels}));
  AGREES("cube[:, labels, None, labels]", cube.index({Slice(), labels, None, labels}));
  AGREES("cube[0, :, labels]", cube.index({0, Slice(), labels}));
  AGREES("cube[labels[1], :, places]", cube.index({labels[1], Slice(), places}));
  AGREES("images[:, labels - 1, 1, labels]", images.index({Slice(), labels - 1, 1, labels}));
  AGREES_EAGERLY("cube[mask]", cube[mask]);
  AGREES_EAGERLY("cube[:, mask[0], labels]", cube.index({Slice(), mask[0], labels}));
  AGREES_EAGERLY("x[:, mask[0, 0]]", x.index({Slice(), mask[0][0]}));
  BOTH_REFUSE("x[0, 0, 0]", x.index({0, 0, 0}));
  BOTH_REFUSE("x[labels]", x[labels]);
  BOTH_REFUSE("x[labels - 3]", x[labels - 3]);
  BOTH_REFUSE("x[scales]", x[scales]);
  BOTH_REFUSE("matrix[mask]", matrix[mask]);
  BOTH_REFUSE("cube[:, labels, places]", cube.index({Slice(), labels, places}));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: index_put_") {
  AGREES("put(cube, at[:, 1], row[:1])", cube.clone().index_put_({Slice(), 1}, row.slice(0, 0, 1)));
  AGREES("put(cube.detach(), at[:, 1], row[:1].detach())",
         cube.detach().clone().index_put_({Slice(), 1}, row.slice(0, 0, 1).detach()));
  AGREES("put(cube, at[..., labels - 3], column[:, None])",
         cube.clone().index_put_({Ellipsis, labels - 3}, column.unsqueeze(1)));
  AGREES("put(cube.detach(), at[..., labels - 3], column[:, None].detach())",
         cube.detach().clone().index_put_({Ellipsis, labels - 3}, column.unsqueeze(1).detach()));
  AGREES("put(cube, at[labels // 2, :, labels], x)",
         cube.clone().index_put_({floor_divide(labels, 2), Slice(), labels}, x));
  AGREES("put(cube.detach(), at[labels // 2, :, labels], x.detach())",
         cube.detach().clone().index_put_({floor_divide(labels, 2), Slice(), labels}, x.detach()));
  AGREES("put(cube, at[mask], scalar)", cube.clone().index_put_({mask}, scalar));
  AGREES("put(cube.detach(), at[mask], scalar.detach())",
         cube.detach().clone().index_put_({mask}, scalar.detach()));
  AGREES_EAGERLY("put(cube, at[mask], matrix.t())", cube.clone().index_put_({mask}, matrix.t()));
  AGREES_EAGERLY("put(cube.detach(), at[mask], matrix.t().detach())",
                 cube.detach().clone().index_put_({mask}, matrix.t().detach()));
  AGREES("put(cube, at[:, mask[0], 1:], -2)", cube.clone().index_put_({Slice(), mask[0], Slice(1)}, -2));
  AGREES("put(cube.detach(), at[:, mask[0], 1:], -2)",
         cube.detach().clone().index_put_({Slice(), mask[0], Slice(1)}, -2));
  AGREES("x.clone().index_put_((places % 2, places), scalar, True)",
         x.clone().index_put_({remainder(places, 2), places}, scalar, true));
  AGREES("ints.clone().index_put_((places % 2, places), places, True)",
         ints.clone().index_put_({remainder(places, 2), places}, places, true));
  AGREES("put(torch.zeros(2, 3).double(), at[:, 0], biases)",
         zeros({2, 3}, biases.dtype()).index_put_({Slice(), 0}, biases));
  BOTH_REFUSE("put(x, at[:, labels], row)", x.clone().index_put_({Slice(), labels}, row));
  BOTH_REFUSE("x.index_put_((labels * 0,), row)", x.index_put_({labels * 0}, row));
}

TEST_CASE("indexing: regular indices give a view, and a refused write changes nothing") {
  const Tensor x = zeros({2, 2});
  x.index({Slice(), 1}).fill_(1);
  x[0][0].fill_(2);
  x.diagonal().add_(3);
  CHECK(refuses([&] { x.index_put_({longs({0, -3})}, 9); }, {"index_put_", "-3", "size 2"}));
  CHECK(has_values(x, {5, 1, 0, 4}));
}

TEST_CASE("scatter_reduce: an element that is left out shares no gradient, even if it ties") {
  const Tensor source = floats({0, -1}).requires_grad_();
  scatter_reduce(zeros({1}), 0, longs({0, 0}), source, Reduce::amax, {.include_self = false})
      .sum()
      .backward();
  CHECK(has_values(source.grad(), {1, 0}));
}

}  // namespace spool::test
