// The float32 matrix product. A block of b is packed into panels that stay in the L2 cache; rows of a are broadcast
// against them, TILE_ROWS at a time, into a tile of accumulators that fills the registers.
#include "common.h"

#if LANES == 16 || defined(__aarch64__)
#define TILE_VECTORS 4  // 32 registers
#else
#define TILE_VECTORS 2
#endif
#define TILE_ROWS 6
#define PANEL (TILE_VECTORS * LANES)
#define PACKED 65536
#define MAX_DEPTH 2048

static _Thread_local float workspace[PACKED + TILE_ROWS * MAX_DEPTH + 16];

INLINE int64_t round_up(int64_t x, int64_t step) { return (x + step - 1) / step * step; }
INLINE matrix from(matrix x, int64_t i, int64_t j) { return (matrix){x.at + i * x.row + j * x.column, x.row, x.column}; }
INLINE matrix flipped(matrix x) { return (matrix){x.at, x.column, x.row}; }

// Panel p holds columns [p * PANEL, (p + 1) * PANEL) as depth rows of PANEL values, padded with zeros.
static void pack(float *restrict to, matrix b, int64_t depth, int64_t columns) {
  int64_t whole = columns / PANEL * PANEL;
  if (whole < columns) memset(to + whole * depth, 0, depth * PANEL * sizeof(float));
  if (b.column == 1) {
    for (int64_t k = 0; k < depth; k++) {
      const float *row = b.at + k * b.row;
      for (int64_t j = 0; j < whole; j += PANEL) memcpy(to + j * depth + k * PANEL, row + j, PANEL * sizeof(float));
      for (int64_t j = whole; j < columns; j++) to[whole * depth + k * PANEL + j - whole] = row[j];
    }
    return;
  }
  int64_t j = 0;
  for (; b.row == 1 && j + 4 <= columns; j += 4) {
    float *panel = to + j / PANEL * PANEL * depth + j % PANEL;
    const float *s = b.at + j * b.column;
    for (int64_t k = 0; k < depth; k++)
      *(quad *)(panel + k * PANEL) = (quad){s[k], s[b.column + k], s[2 * b.column + k], s[3 * b.column + k]};
  }
  for (; j < columns; j++)
    for (int64_t k = 0; k < depth; k++) to[j / PANEL * PANEL * depth + k * PANEL + j % PANEL] = *from(b, k, j).at;
}

// `vectors` and `step` are constants at each call, so that the loops unroll and the sums stay in registers.
INLINE void tile(const int vectors, const int step, const float *const *a, const float *panel, int64_t depth, matrix c,
                 int rows, int columns, int add) {
  vec sums[TILE_ROWS][TILE_VECTORS] = {0};
#pragma GCC unroll 4
  for (int64_t k = 0; k < depth; k++) {
#pragma GCC unroll 6
    for (int i = 0; i < TILE_ROWS; i++) {
      vec x = splat(a[i][k * step]);
#pragma GCC unroll 4
      for (int v = 0; v < vectors; v++) sums[i][v] += x * load(panel + k * PANEL + v * LANES);
    }
  }
  int direct = c.column == 1 && rows == TILE_ROWS && columns == vectors * LANES;
  float edge[TILE_ROWS][PANEL];
#pragma GCC unroll 6
  for (int i = 0; i < TILE_ROWS; i++) {
    float *to = direct ? c.at + i * c.row : edge[i];
#pragma GCC unroll 4
    for (int v = 0; v < vectors; v++) {
      if (direct && add) sums[i][v] += load(to + v * LANES);
      store(to + v * LANES, sums[i][v]);
    }
  }
  if (direct) return;
  for (int j = 0; j < columns; j++)
    for (int i = 0; i < rows; i++) *from(c, i, j).at = edge[i][j] + (add ? *from(c, i, j).at : 0);
}

INLINE void tile_row(const int step, const float *const *a, const float *panels, int64_t depth, matrix c, int rows,
                     int64_t columns, int add) {
  for (int64_t j = 0; j < columns; j += PANEL) {
    int width = MIN(PANEL, columns - j);
    if (width <= LANES) tile(1, step, a, panels + j * depth, depth, from(c, 0, j), rows, width, add);
    else tile(TILE_VECTORS, step, a, panels + j * depth, depth, from(c, 0, j), rows, width, add);
  }
}

void gemm(int64_t m, int64_t n, int64_t k, matrix a, matrix b, matrix c, int add) {
  float *panels = (float *)round_up((intptr_t)workspace, 64), *strip = panels + PACKED;
  // Deep blocks read a's rows in long runs. A strided a is copied for each block of columns, so those are made wide.
  int64_t limit = a.column == 1 ? MIN(MAX(640, PACKED / round_up(n, PANEL)), MIN(MAX_DEPTH, PACKED / PANEL)) : 256;
  int64_t blocks = (k + limit - 1) / limit, deepest = (k + blocks - 1) / blocks;
  int64_t widest = PACKED / deepest / PANEL * PANEL;
  for (int64_t j0 = 0; j0 < n; j0 += widest) {
    for (int64_t k0 = 0; k0 < k; k0 += deepest) {
      int64_t columns = MIN(widest, n - j0), depth = MIN(deepest, k - k0);
      pack(panels, from(b, k0, j0), depth, columns);
      for (int64_t i0 = 0; i0 < m; i0 += TILE_ROWS) {
        int rows = MIN(TILE_ROWS, m - i0);
        const float *starts[TILE_ROWS];
        for (int i = 0; i < TILE_ROWS; i++) starts[i] = from(a, i0 + MIN(i, rows - 1), k0).at;
        if (a.column == 1) {
          tile_row(1, starts, panels, depth, from(c, i0, j0), rows, columns, add || k0);
          continue;
        }
        for (int64_t d = 0; d < depth; d++) {
          if (a.row == 1 && rows == TILE_ROWS) memcpy(strip + d * TILE_ROWS, starts[0] + d * a.column, TILE_ROWS * sizeof(float));
          else for (int i = 0; i < TILE_ROWS; i++) strip[d * TILE_ROWS + i] = starts[i][d * a.column];
        }
        for (int i = 0; i < TILE_ROWS; i++) starts[i] = strip + i;
        tile_row(TILE_ROWS, starts, panels, depth, from(c, i0, j0), rows, columns, add || k0);
      }
    }
  }
}

// out = a * b. Bit 0 of the argument transposes a, and bit 1 transposes b.
KERNEL(rc_matmul) {
  uintptr_t flags = (uintptr_t)argument;
  matrix a = {out->src[0]->data, out->src[0]->ne[0], 1}, b = {out->src[1]->data, out->src[1]->ne[0], 1};
  matrix c = {out->data, out->ne[0], 1};
  int64_t m = out->ne[1], n = out->ne[0], k = out->src[0]->ne[flags & 1];
  if (flags & 1) a = flipped(a);
  if (flags & 2) b = flipped(b);
  if (flags == 2 && m < n && m <= 128 && k >= 128) {
    // Few tokens against a large weight, as in decoding: compute the transpose, so that the weight is never packed.
    matrix weight = flipped(b);
    int64_t tokens = m;
    b = flipped(a), a = weight, c = flipped(c), m = n, n = tokens;
  }
  // Each share is wide enough for gemm to cut k as it would for the whole, so the threads do not change the sums.
  int by_columns = n >= MAX(128, 4 * PANEL) * threads && 4 * n >= m;
  int64_t size = by_columns ? n : m, step = by_columns ? PANEL : TILE_ROWS, steps = (size + step - 1) / step;
  int64_t first = steps * thread / threads * step, count = MIN(size, steps * (thread + 1) / threads * step) - first;
  if (count <= 0) return;
  if (by_columns) gemm(m, count, k, a, from(b, 0, first), from(c, 0, first), 0);
  else gemm(count, n, k, from(a, first, 0), b, from(c, first, 0), 0);
}
