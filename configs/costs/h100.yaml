source: fitted to timings on an H100
constants:
  shared: {reduce_launch: 3100, reduce_tile: 427, per_partial: 62.8, pack_launch: 2610, read: 0.95, written: 1.05, written_unaligned: 1.6, reduced: 1.52, packed: 2.26, packed_transposed: 4.86, written_in_parts: 0.461, uneven: 0.0552, memory_energy: 0.0248, overlap: 0.139}
  skinny: {launch: 2000, load_latency: 1200, tile: 900, grouped_tile: 2500, fused: 600, shared_tile: 100, a_line: 2, b_line: 3, matrix: 1, memory: 0.97, overlap: 0.15}
  tiled: {launch: 2000, alone_launch: 1230, load_latency: 1550, tile: 1100, wave_tile: 43.8, matrix: 1.25, fma: 1.1, alone_issue: 1.62, vector_read: 2.2, scalar_issue: 0.0511, scalar_along_k: 0.0453, scalar_across_k: 0.0107, matrix_energy: 0.196, loop_overlap: 0.4, tile_overlap: 0.00884}
  tiled_epilogue: {aligned: 6.28, unaligned: 28.4, partial: 2.19, fused: 26.4, activated: 32.6, store_aligned: 7.45, store_unaligned: 4.78, store_partial: 0.691, store_last: 0.258}
  wgmma: {launch: 2000, alone_launch: 1230, cluster_launch: 341, load_latency: 2380, tile: 1030, min_k_tile: 238, producer_tile: 2130, matrix: 0.95, promoted: 1.08, operand_read: 1.53, busy_cache_read: 0.483, arrival: 1.85, fetch: 0.0589, matrix_energy: 0.196, operand_energy: 0.761, cache_energy: 1.16, zero_fill: 6.82, straddle: 0.844, transposed_straddle: 1.74, odd_width: 0.0132, shared_a: 0.0352, loop_overlap: 0.00355, tile_overlap: 0.00884}
  wgmma_epilogue: {aligned: 15, unaligned: 28.4, partial: 2.19, fused: 26.4, activated: 32.6, store_aligned: 0.371, store_unaligned: 4.78, store_partial: 0.691, store_last: 0.258}
  transposed_epilogue: {aligned: 15, unaligned: 100, partial: 30, fused: 26.4, activated: 32.6, store_aligned: 1, store_unaligned: 4.78, store_partial: 2, store_last: 0.258}
