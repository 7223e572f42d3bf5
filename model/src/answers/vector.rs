//! An embedding, or a reranker's scores, small enough to store.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// With this many numbers, a distance is kept to about an eighth.
const KEPT: usize = 128;

/// A count sketch: each dimension is added to one of a few numbers, with a fixed random sign.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vector {
    dimensions: usize,
    sketch: Vec<f32>,
}

impl Vector {
    /// None unless it has a direction.
    pub fn new(values: &[f32]) -> Option<Self> {
        let mut sketch = vec![0.0; values.len().min(KEPT)];
        for (fold, part) in (0_u32..).zip(values.chunks(KEPT)) {
            let signs = Sha256::digest(fold.to_le_bytes());
            for (index, value) in part.iter().enumerate() {
                sketch[index] += if signs[index / 8] >> (index % 8) & 1 == 0 { *value } else { -value };
            }
        }
        let vector = Self { dimensions: values.len(), sketch };
        vector.length().is_normal().then_some(vector)
    }

    fn length(&self) -> f64 {
        self.sketch.iter().map(|value| f64::from(*value).powi(2)).sum::<f64>().sqrt()
    }

    /// The squared distance over the product of the lengths. At equal lengths that is twice one minus the cosine.
    pub(super) fn distance(&self, other: &Self) -> f64 {
        // Vectors of other sizes have nothing in common, like two at a right angle.
        const UNRELATED: f64 = 2.0;
        let squares: f64 = self.sketch.iter().zip(&other.sketch).map(|(a, b)| f64::from(a - b).powi(2)).sum();
        if self.dimensions == other.dimensions {
            squares / (self.length() * other.length())
        } else {
            UNRELATED
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;

    #[test]
    fn a_sketch_keeps_the_distance_and_sees_another_length_or_size() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let mut draw = || Vec::from_iter((0..4096).map(|_| random.random_range(-1.0..1.0_f32)));
        let (base, noise) = (draw(), draw());
        let distance = |other: Vec<f32>| Vector::new(&base).unwrap().distance(&Vector::new(&other).unwrap());
        let near = distance(base.iter().zip(&noise).map(|(value, noise)| value + 0.1 * noise).collect());
        assert!((0.007..0.014).contains(&near), "{near}");
        assert!((distance(base.iter().map(|value| 2.0 * value).collect()) - 0.5).abs() < 1e-3);
        assert_eq!(distance(base[..1024].to_vec()), 2.0);
        assert_eq!(
            [Vector::new(&[]), Vector::new(&[0.0; 8]), Vector::new(&[1.0, f32::NAN])],
            [None, None, None]
        );
    }
}
