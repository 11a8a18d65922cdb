mod entries;
mod erase;
