// Causal attention over segments (see ops/attention.ts), in blocks with a running softmax, so that no score matrix
// is ever held. Inputs: q [queries, heads, size], k and v [keys, kv heads, size], the segments, and their key lists.
#include "common.h"

#define QUERY_BLOCK 96
#define KEY_BLOCK 128
#define MAX_HEAD 256
#define FEW_QUERIES 6  // below this, plain dot products beat gathering and packing

// `island` is the first key row of a run of segments that shares no key with any other run.
typedef struct { int32_t start, queries, list, keys, island; } segment;

static _Thread_local struct scratch {
  float p[QUERY_BLOCK * KEY_BLOCK], dp[QUERY_BLOCK * KEY_BLOCK], rows[KEY_BLOCK * MAX_HEAD];
} workspace;

// One head's block of queries against one block of keys. Score matrices have rows of KEY_BLOCK values.
typedef struct {
  int64_t size, query_stride, key_stride, queries, keys;
  const int32_t *list;
  struct scratch *scratch;
} block;

INLINE float *gathered(const block *b, const float *table) {
  for (int64_t j = 0; j < b->keys; j++)
    memcpy(b->scratch->rows + j * b->size, table + b->list[j] * b->key_stride, b->size * sizeof(float));
  return b->scratch->rows;
}

// s[i][j] = x[i] . table[j]
INLINE void compare(const block *b, float *s, const float *x, const float *table) {
  if (b->queries >= FEW_QUERIES) {
    gemm(b->queries, b->keys, b->size, (matrix){(float *)x, b->query_stride, 1}, (matrix){gathered(b, table), 1, b->size},
         (matrix){s, KEY_BLOCK, 1}, 0);
    return;
  }
  for (int64_t i = 0; i < b->queries; i++)
    for (int64_t j = 0; j < b->keys; j++)
      s[i * KEY_BLOCK + j] = dot(x + i * b->query_stride, table + b->list[j] * b->key_stride, b->size);
}

// y[i] += sum over j of s[i][j] * table[j]
INLINE void blend(const block *b, float *y, float *s, const float *table) {
  if (b->queries >= FEW_QUERIES) {
    gemm(b->queries, b->size, b->keys, (matrix){s, KEY_BLOCK, 1}, (matrix){gathered(b, table), b->size, 1},
         (matrix){y, b->query_stride, 1}, 1);
    return;
  }
  for (int64_t i = 0; i < b->queries; i++)
    for (int64_t j = 0; j < b->keys; j++)
      add_scaled(y + i * b->query_stride, table + b->list[j] * b->key_stride, s[i * KEY_BLOCK + j], b->size);
}

// table[j] += sum over i of s[i][j] * x[i]
INLINE void spread(const block *b, float *table, float *s, const float *x) {
  if (b->queries >= FEW_QUERIES) {
    gemm(b->keys, b->size, b->queries, (matrix){s, 1, KEY_BLOCK}, (matrix){(float *)x, b->query_stride, 1},
         (matrix){b->scratch->rows, b->size, 1}, 0);
    for (int64_t j = 0; j < b->keys; j++)
      add_scaled(table + b->list[j] * b->key_stride, b->scratch->rows + j * b->size, 1, b->size);
    return;
  }
  for (int64_t i = 0; i < b->queries; i++)
    for (int64_t j = 0; j < b->keys; j++)
      add_scaled(table + b->list[j] * b->key_stride, x + i * b->query_stride, s[i * KEY_BLOCK + j], b->size);
}

// Turns a row of scores into e^(score * scale - shift), zero from `visible` on, and returns its sum.
INLINE float weigh(float *s, int64_t visible, int64_t keys, float scale, float shift) {
  static const int32_t lane[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  vec sum = {0};
  for (int64_t j = 0; j < keys; j += LANES) {
    ivec seen = *(const ivec *)lane < (int32_t)(visible - j);
    vec p = exponential(choose(seen, load(s + j) * scale - shift, splat(-INFINITY)));
    store(s + j, p);
    sum += p;
  }
  return total(sum);
}

typedef struct {
  const float *q, *k, *v;
  const segment *segments;
  const int32_t *lists;
  int64_t size, heads, kv_heads, queries, keys, count;
  float scale;
  struct scratch *scratch;
} problem;

static problem read_problem(const tensor *out) {
  const tensor *q = out->src[0], *k = out->src[1];
  return (problem){q->data, k->data, input(out, 2), out->src[3]->data, out->src[4]->data, q->ne[0], q->ne[1], k->ne[1],
                   q->ne[2], k->ne[2], out->src[3]->ne[1], 1 / sqrtf(q->ne[0]), &workspace};
}

// Query `first` of a segment sees this many keys, and each later query one more.
INLINE int64_t seen_by(const segment *s, int64_t first) { return s->keys - s->queries + first + 1; }

INLINE block block_at(const problem *a, const segment *s, int64_t first, int64_t queries, int64_t key) {
  return (block){a->size, a->heads * a->size, a->kv_heads * a->size, queries,
                 MIN(KEY_BLOCK, seen_by(s, first + queries - 1) - key), a->lists + s->list + key, a->scratch};
}

static void forward(const problem *a, const segment *s, int64_t first, int64_t head, float *out, float *lse) {
  int64_t queries = MIN(QUERY_BLOCK, s->queries - first), stride = a->heads * a->size;
  int64_t row = (s->start + first) * a->heads + head, kv = head / (a->heads / a->kv_heads) * a->size;
  float top[QUERY_BLOCK], mass[QUERY_BLOCK], *y = out + row * a->size, *p = a->scratch->p;
  for (int64_t i = 0; i < queries; i++) top[i] = -INFINITY, mass[i] = 0, memset(y + i * stride, 0, a->size * sizeof(float));
  for (int64_t key = 0; key < seen_by(s, first + queries - 1); key += KEY_BLOCK) {
    block b = block_at(a, s, first, queries, key);
    compare(&b, p, a->q + row * a->size, a->k + kv);
    for (int64_t i = 0; i < queries; i++) {
      int64_t visible = MIN(b.keys, seen_by(s, first + i) - key);
      float highest = largest(p + i * KEY_BLOCK, visible) * a->scale;
      if (highest > top[i]) {
        if (key > 0) {
          float shrink = expf(top[i] - highest);
          mass[i] *= shrink;
          for (int64_t d = 0; d < a->size; d++) y[i * stride + d] *= shrink;
        }
        top[i] = highest;
      }
      mass[i] += weigh(p + i * KEY_BLOCK, visible, b.keys, a->scale, top[i]);
    }
    blend(&b, y, p, a->v + kv);
  }
  for (int64_t i = 0; i < queries; i++) {
    float inverse = 1 / mass[i];
    for (int64_t d = 0; d < a->size; d++) y[i * stride + d] *= inverse;
    lse[row + i * a->heads] = top[i] + logf(mass[i]);
  }
}

static void backward(const problem *a, const segment *s, int64_t first, int64_t head, const float *out, const float *dout,
                     float *dq, float *dk, float *dv) {
  int64_t queries = MIN(QUERY_BLOCK, s->queries - first), stride = a->heads * a->size;
  int64_t row = (s->start + first) * a->heads + head, at = row * a->size, kv = head / (a->heads / a->kv_heads) * a->size;
  const float *lse = out + a->queries * stride;
  float expected[QUERY_BLOCK], *p = a->scratch->p, *dp = a->scratch->dp;
  for (int64_t i = 0; i < queries; i++) {
    expected[i] = dot(out + at + i * stride, dout + at + i * stride, a->size);
    memset(dq + at + i * stride, 0, a->size * sizeof(float));
  }
  for (int64_t key = 0; key < seen_by(s, first + queries - 1); key += KEY_BLOCK) {
    block b = block_at(a, s, first, queries, key);
    compare(&b, p, a->q + at, a->k + kv);
    compare(&b, dp, dout + at, a->v + kv);
    for (int64_t i = 0; i < queries; i++) {
      float *ps = p + i * KEY_BLOCK, *ds = dp + i * KEY_BLOCK;
      weigh(ps, MIN(b.keys, seen_by(s, first + i) - key), b.keys, a->scale, lse[row + i * a->heads]);
      for (int64_t j = 0; j < b.keys; j += LANES) store(ds + j, load(ps + j) * (load(ds + j) - expected[i]) * a->scale);
    }
    spread(&b, dv + kv, p, dout + at);
    spread(&b, dk + kv, dp, a->q + at);
    blend(&b, dq + at, dp, a->k + kv);
  }
}

// Every thread walks all units of work in one order and takes those whose middle falls in its share of the cost.
typedef struct { double spent, from, to; } ledger;

INLINE double cost(const segment *s, int64_t first) {
  int64_t queries = MIN(QUERY_BLOCK, s->queries - first);
  return (double)queries * seen_by(s, first + queries - 1);
}

static double cost_between(const segment *from, const segment *to) {
  double sum = 0;
  for (const segment *s = from; s < to; s++)
    for (int64_t first = 0; first < s->queries; first += QUERY_BLOCK) sum += cost(s, first);
  return sum;
}

static ledger open_ledger(const problem *a, int thread, int threads) {
  double all = cost_between(a->segments, a->segments + a->count) * a->kv_heads;
  return (ledger){0, floor(all * thread / threads), floor(all * (thread + 1) / threads)};
}

INLINE int takes(ledger *l, double price) {
  double middle = l->spent + price / 2;
  l->spent += price;
  return middle >= l->from && middle < l->to;
}

// -> the result, then the log-sum-exp of each query and head.
KERNEL(rc_attention) {
  problem a = read_problem(out);
  ledger l = open_ledger(&a, thread, threads);
  int64_t group = a.heads / a.kv_heads;
  float *y = out->data, *lse = y + a.queries * a.heads * a.size;
  for (const segment *s = a.segments; s < a.segments + a.count; s++)
    for (int64_t first = 0; first < s->queries; first += QUERY_BLOCK)
      for (int64_t kv = 0; kv < a.kv_heads; kv++)
        if (takes(&l, cost(s, first)))
          for (int64_t head = kv * group; head < (kv + 1) * group; head++) forward(&a, s, first, head, y, lse);
}

// Further inputs: the forward result and its gradient. -> the gradients of q, k and v, one after the other.
// One thread owns a key head of an island, so sums need no lock and their order never changes.
KERNEL(rc_attention_back) {
  problem a = read_problem(out);
  ledger l = open_ledger(&a, thread, threads);
  int64_t group = a.heads / a.kv_heads, stride = a.kv_heads * a.size;
  float *dq = out->data, *dk = dq + a.queries * a.heads * a.size, *dv = dk + a.keys * stride;
  const segment *last = a.segments + a.count;
  for (const segment *from = a.segments, *to = from; from < last; from = to) {
    while (to < last && to->island == from->island) to++;
    double price = cost_between(from, to);
    for (int64_t kv = 0; kv < a.kv_heads; kv++) {
      if (!takes(&l, price)) continue;
      for (int64_t key = from->island; key < (to < last ? to->island : a.keys); key++) {
        memset(dk + key * stride + kv * a.size, 0, a.size * sizeof(float));
        memset(dv + key * stride + kv * a.size, 0, a.size * sizeof(float));
      }
      for (const segment *s = from; s < to; s++)
        for (int64_t first = 0; first < s->queries; first += QUERY_BLOCK)
          for (int64_t head = kv * group; head < (kv + 1) * group; head++)
            backward(&a, s, first, head, input(out, 5), input(out, 6), dq, dk, dv);
    }
  }
}
