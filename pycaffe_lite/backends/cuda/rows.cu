// target[rows[k]] += source[k], where rows may repeat.

// `order` sorts `rows`. A thread stands at one place in that order and at one column. If a run of
// equal rows starts there, it adds up the run.
KERNEL add_rows(Index count, float* target, const Index* rows, const Index* order,
                const float* source, Index length, Index width) {
  Index i = thread_index();
  if (i >= count) return;
  Index k = i, column = pop(k, width), row = rows[order[k]];
  if (k > 0 && rows[order[k - 1]] == row) return;
  float sum = target[row * width + column];
  for (; k < length && rows[order[k]] == row; ++k) sum += source[order[k] * width + column];
  target[row * width + column] = sum;
}
