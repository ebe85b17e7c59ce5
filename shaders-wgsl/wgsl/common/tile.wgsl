// A tile of repacked weights, for the files that count rows without reading them.

const TILE_ROWS = 16u; // param
