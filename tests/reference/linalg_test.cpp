// Linear algebra against PyTorch. After a change here, run ops.py.
#include "tests/support/pytorch.hpp"

namespace spool::test {
namespace {

/// Two matrices of 3 x 3, from `cube`; neither is symmetric.
Tensor squares_of(const Tensor& cube) { return slice(cube, 2, 0, 3) + 4 * eye(3); }
Tensor one_vector_of(const std::vector<Tensor>& parts) {
  std::vector<Tensor> flat;
  flat.reserve(parts.size());
  for (const Tensor& part : parts) flat.push_back(flatten(part));
  return cat(flat);
}

}  // namespace

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: linear systems") {
  using namespace linalg;
  AGREES("torch.linalg.solve(cube[..., :3] + 4 * torch.eye(3), row)", solve(squares_of(cube), row));
  AGREES("torch.linalg.solve(cube[..., :3] + 4 * torch.eye(3), x)", solve(squares_of(cube), x));
  AGREES("torch.linalg.solve(cube[..., :3] + 4 * torch.eye(3), cube[:, None])",
         solve(squares_of(cube), unsqueeze(cube, 1)));
  AGREES("torch.linalg.solve(matrix[1:], cube)", solve(slice(matrix, 0, 1, 4), cube));
  AGREES("torch.linalg.solve_triangular(cube[..., :3] + 4 * torch.eye(3), x, upper=True, left=False)",
         solve_triangular(squares_of(cube), x, {.upper = true, .left = false}));
  AGREES("torch.linalg.solve_triangular(matrix[1:], cube, upper=True, unitriangular=True)",
         solve_triangular(slice(matrix, 0, 1, 4), cube, {.upper = true, .unitriangular = true}));
  AGREES("torch.linalg.inv(cube[..., :3] + 4 * torch.eye(3))", inv(squares_of(cube)));
  AGREES("torch.linalg.det(cube[..., 1:])", det(slice(cube, 2, 1, 4)));
  AGREES("torch.linalg.det(none[:, :0])", det(slice(none, 1, 0, 0)));
  AGREES("torch.stack(tuple(torch.linalg.slogdet(cube[..., 1:])))",
         stack({slogdet(slice(cube, 2, 1, 4)).sign, slogdet(slice(cube, 2, 1, 4)).logabsdet}));
  AGREES("torch.linalg.lstsq(matrix[None], cube.mT[:1]).solution",
         lstsq(matrix, slice(transpose(cube, 1, 2), 0, 0, 1)).solution);
  AGREES("torch.linalg.lstsq(cube, x).solution", lstsq(cube, x).solution);
  AGREES("torch.linalg.lstsq(row[:, None] * row, x.T, driver='gelsd').solution",
         lstsq(outer(row, row), transpose(x, 0, 1)).solution);
  AGREES("torch.linalg.lstsq(cube, x, rcond=0.45, driver='gelsd').rank",
         lstsq(cube, x, {.rcond = 0.45}).rank);
  BOTH_REFUSE("torch.linalg.solve(x, column)", solve(x, column));
  BOTH_REFUSE("torch.linalg.inv(row)", inv(row));
  BOTH_REFUSE("torch.linalg.inv(ties.T @ ties * 0)", inv(matmul(transpose(ties, 0, 1), ties) * 0));
}

TEST_CASE_FIXTURE(OpSamples, "as in PyTorch: factorizations") {
  using namespace linalg;
  const auto both_of = [](const QrResult& r) { return one_vector_of({r.Q, r.R}); };
  const auto unsigned_eigh = [](const EighResult& r) {
    return one_vector_of({r.eigenvalues, abs(r.eigenvectors)});
  };
  const auto unsigned_svd = [](const SvdResult& r) { return one_vector_of({abs(r.U), r.S, abs(r.Vh)}); };
  AGREES("torch.linalg.cholesky(cube[..., :3] + 4 * torch.eye(3))", cholesky(squares_of(cube)));
  AGREES("torch.linalg.cholesky(cube[..., :3] + 4 * torch.eye(3), upper=True)",
         cholesky(squares_of(cube), {.upper = true}));
  AGREES("torch.cat([t.flatten() for t in torch.linalg.qr(matrix)])", both_of(qr(matrix)));
  AGREES("torch.cat([t.flatten() for t in torch.linalg.qr(cube)])", both_of(qr(cube)));
  AGREES("torch.cat([t.flatten() for t in torch.linalg.qr(matrix.detach(), 'complete')])",
         both_of(qr(matrix.detach(), {.mode = QrMode::complete})));
  AGREES("torch.linalg.qr(none.detach().T, 'complete').Q",
         qr(transpose(none.detach(), 0, 1), {.mode = QrMode::complete}).Q);
  AGREES("torch.linalg.eigvalsh(cube[..., 1:], 'U')", eigvalsh(slice(cube, 2, 1, 4), {.upper = true}));
  AGREES("torch.linalg.eigvalsh(cube[..., 1:].detach())", eigvalsh(slice(cube, 2, 1, 4).detach()));
  AGREES("torch.cat([t.abs().flatten() for t in torch.linalg.eigh(cube[..., :3] + 4 * torch.eye(3))])",
         unsigned_eigh(eigh(squares_of(cube))));
  AGREES("torch.cat([t.abs().flatten() for t in torch.linalg.svd(matrix)])", unsigned_svd(svd(matrix)));
  AGREES("torch.cat([t.abs().flatten() for t in torch.linalg.svd(cube, False)])",
         unsigned_svd(svd(cube, {.full_matrices = false})));
  AGREES("torch.linalg.svdvals(cube)", svdvals(cube));
  AGREES("torch.linalg.svdvals(cube.detach())", svdvals(cube.detach()));
  AGREES("torch.linalg.svdvals(none.detach())", svdvals(none.detach()));
  BOTH_REFUSE("torch.linalg.qr(matrix, 'complete').R",
              grad(sum(qr(matrix, {.mode = QrMode::complete}).R), {matrix})[0]);
  BOTH_REFUSE("torch.linalg.cholesky(-cube @ cube.mT)", cholesky(-matmul(cube, transpose(cube, 1, 2))));
}

}  // namespace spool::test
