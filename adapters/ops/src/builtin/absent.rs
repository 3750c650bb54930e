//! The ops that big_vision has and this build does not.

use feedline_core::Error;

const PICTURE_OPS: &str = "central_crop decode decode_jpeg_and_inception_crop flip_lr \
    grayscale_to_rgb inception_crop randaug random_crop resize resize_long resize_small";

const TOKENIZERS: &str = "bert_tokenize tok";

const OTHERS: &str = "bin_nyu_depth central_crop_to_sequence choice_no_replacement \
    clip_i1k_label_names coco_panoptic convert_to_video crop_box det_fliplr draw_bbox getidx \
    i21k_label_names inception_box lookup majority make_canonical masked_concat nyu_depth \
    nyu_eval_crop patchify rag_tensor random_jpeg randu refcoco_mask2str render_unifont resize_r \
    resize_to_sequence rgb_to_grayscale_to_rgb sci_qa_choices_shuffle stack_images strjoin \
    strong_hash tolen tuplify video_choice video_decode video_ensure_shape video_replicate_img";

/// Why `name` is not registered, if it is a real op.
pub(crate) fn refusal(name: &str) -> Option<Error> {
    let is_in = |names: &str| names.split(' ').any(|other| other == name);
    if is_in(PICTURE_OPS) || name == "tokenize" {
        let feature = if name == "tokenize" { name } else { "image" };
        let error = Error::new(format!("the op {name} is not in this build"));
        return Some(error.cure(format!("turn on feedline's feature `{feature}`")));
    }
    let error = Error::new(format!("big_vision's op {name} is absent from feedline"));
    if is_in(TOKENIZERS) {
        return Some(error.cure("use tokenize, with a Hugging Face tokenizer.json"));
    }
    is_in(OTHERS).then(|| error.cure("a program can register its own op of that name"))
}
